"""Joins SPF, DKIM, DMARC and ARC into what is proven of the sender and the author."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from postsift.engine.mail.addresses import domain_of
from postsift.engine.mail.message import Head
from postsift.engine.origin.client import Client
from postsift.engine.origin.dmarc import DmarcRecord, are_kin, find_record
from postsift.engine.origin.faults import DnsFailure
from postsift.engine.origin.results import Authentication, Result
from postsift.engine.verdict import Proof

if TYPE_CHECKING:
    from postsift.engine.origin.resolver import Lookups

_AUTHOR_DOMAINS = 5


def authenticate(
    head: Head,
    client: Client,
    sender: str | None,
    believed: list[Result],
    lookups: "Lookups | None",
) -> Authentication:
    """Checks only the methods on which the site's own verifier is silent."""
    domains = [name for name in dict.fromkeys(map(domain_of, head.authors)) if name]
    found = Authentication(list(believed))
    if lookups:
        # Imported late: the DNS libraries would double the start-up time of `check`.
        from postsift.engine.origin.methods import run_methods

        found.own = run_methods(head, client, sender, domains[:_AUTHOR_DOMAINS], found, lookups)
        found.results += found.own
    for_sender = [result for result in found.of("spf") if not result.is_helo]
    if sender is not None:
        for_sender = [r for r in for_sender if sender and r.domain == domain_of(sender)]
    found.sender = _proof(result.outcome for result in for_sender)
    _judge_authors(found, head, sender, domains, lookups)
    return found


def _judge_authors(
    found: Authentication,
    head: Head,
    sender: str | None,
    domains: list[str],
    lookups: "Lookups | None",
) -> None:
    spf = [result for result in found.of("spf") if not result.is_helo]
    # The HELO name stands in for the sender only when that is null.
    evidence = found.of("dkim") + (spf if spf or sender else found.of("spf"))
    evidence = [result for result in evidence if result.outcome in ("pass", "temperror")]
    # Without the envelope or a verifier's word on it, SPF might have passed.
    knows_spf = sender is not None or bool(spf)
    stated = found.of("dmarc")
    own = []
    for domain in domains[:_AUTHOR_DOMAINS]:
        # Some verifiers name the domain that holds the record.
        about = [r for r in stated if _is_within(domain, r.domain)]
        if any(result.outcome == "pass" for result in about):
            found.author = "proven"
            continue
        result, found.author = _judge(domain, evidence, lookups)
        if result.outcome == "fail" and not knows_spf:
            own.append(Result("dmarc", "none", domain))
        else:
            own.append(result)
        if found.author == "unproven":
            found.author = _proof(result.outcome for result in about)
        if result.policy:  # the record itself says more than a verifier's summary of it
            found.results = [
                each._replace(policy=result.policy) if each in about else each
                for each in found.results
            ]
    if len(domains) > _AUTHOR_DOMAINS:
        own.append(Result("dmarc", "fail"))  # or a forger would hide one domain behind the others
    if not head.has_one_author or any(result.outcome == "fail" for result in stated):
        found.author = "unproven"
    if lookups and not stated:
        found.own += own
        found.results += own


def _judge(domain: str, evidence: list[Result], lookups: "Lookups | None") -> tuple[Result, Proof]:
    """The DMARC result, and whether the domain is proven, which it can be with no record."""
    outcome = "none"
    try:
        if lookups and (record := find_record(domain, lookups)):
            return _judge_by_record(record, evidence, lookups)
    except DnsFailure:
        outcome = "temperror"
    proof = _proof(result.outcome for result in evidence if are_kin(result.domain, domain))
    return Result("dmarc", outcome, domain), proof


def _judge_by_record(
    record: DmarcRecord, evidence: list[Result], lookups: "Lookups"
) -> tuple[Result, Proof]:
    domain = record.domain
    aligned = []
    for result in sorted(evidence, key=lambda result: result.domain != domain):
        try:
            if not record.is_aligned(result, lookups):
                continue
        except DnsFailure:
            # A forger can make the walk from a name of its own fail.
            if not are_kin(result.domain, domain):
                continue
            result = result._replace(outcome="temperror")
        aligned.append(result)
        if result.outcome == "pass" and are_kin(result.domain, domain):
            break
    # Under a public suffix whose record lacks psd=y, the walk aligns strangers with each other.
    proof = _proof(result.outcome for result in aligned if are_kin(result.domain, domain))
    if not aligned:
        return Result("dmarc", "fail", domain, policy=record.policy(lookups)), proof
    passed = any(result.outcome == "pass" for result in aligned)
    return Result("dmarc", "pass" if passed else "temperror", domain), proof


def _is_within(domain: str, parent: str) -> bool:
    return f".{domain}".endswith(f".{parent}") and are_kin(domain, parent)


def _proof(outcomes: Iterable[str]) -> Proof:
    seen = set(outcomes)
    return "proven" if "pass" in seen else "dns-failed" if "temperror" in seen else "unproven"
