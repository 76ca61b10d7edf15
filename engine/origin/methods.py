"""Runs SPF, DKIM and ARC, having first started every look-up that can be foreseen."""

from postsift.engine.mail.addresses import domain_of
from postsift.engine.mail.message import Head
from postsift.engine.origin import dmarc
from postsift.engine.origin.arc import Chain
from postsift.engine.origin.client import Client
from postsift.engine.origin.resolver import Lookups
from postsift.engine.origin.results import Authentication, Result
from postsift.engine.origin.signatures import Signatures
from postsift.engine.origin.signed_message import SignedMessage
from postsift.engine.origin.spf_check import check_spf, spf_domain


def run_methods(
    head: Head,
    client: Client,
    sender: str | None,
    author_domains: list[str],
    known: Authentication,
    lookups: Lookups,
) -> list[Result]:
    """The results of those methods that are not `known` yet."""
    wants_spf = sender is not None and not known.of("spf")
    vouchers = [result.domain for result in known.results if result.outcome == "pass"]
    if wants_spf and (domain := spf_domain(sender or "", client.helo)):
        lookups.start(domain, "TXT")
        vouchers.append(domain)
    message = SignedMessage(head, lookups)
    signatures = None if known.of("dkim") else Signatures(message, domain_of(head.author))
    chain = None if known.of("arc") else Chain(message)
    vouchers += signatures.domains if signatures else []
    for domain in [] if known.has("dmarc", "pass") else author_domains:
        dmarc.start_walk(domain, lookups)
        # A relative's walk is needed only where the domain does not vouch for itself.
        for voucher in [] if domain in vouchers else vouchers:
            if dmarc.are_kin(voucher, domain):
                dmarc.start_walk(voucher, lookups)
    results = [check_spf(client, sender or "", lookups)] if wants_spf else []
    results += signatures.results() if signatures else []
    return results + ([chain.result()] if chain else [])
