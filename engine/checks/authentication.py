"""SPF, DKIM, DMARC and ARC: what is proven of the sender, and what a failure costs.

Proof is what makes an allow entry or a correspondent count. Failures add points only for clients
from outside, since the site's own hosts are seldom in its SPF record. An unanswered look-up adds
nothing, and the credit that it may have cost can get mail tagged but never held or refused.

A failure is hard evidence where the domain asks for that, unless a list or a forwarder explains it.
"""

from dataclasses import dataclass
from functools import cached_property

from postsift.engine.checks.check import Check, Phase
from postsift.engine.context import Context
from postsift.engine.feedback.contacts import was_written_to
from postsift.engine.mail.addresses import domain_of, organisation
from postsift.engine.origin.authenticate import authenticate
from postsift.engine.origin.forwarding import list_address, passed_on_by
from postsift.engine.origin.results import Result
from postsift.engine.origin.verifier import believed_results
from postsift.engine.settings import values
from postsift.engine.settings.fields import section, setting
from postsift.engine.settings.policy import host_name
from postsift.engine.settings.site import SiteSettings

CHECK = Check("authentication", quotes_mail=False)
DMARC_FAIL = CHECK.code(
    "DMARC_FAIL", "DMARC fails, and the domain asks to quarantine or reject.", 5.0, "hard"
)
DMARC_FAIL_UNSTATED = CHECK.code(
    "DMARC_FAIL_UNSTATED", "The site's verifier says that DMARC fails, but not the policy.", 3.0
)
DMARC_FAIL_FORWARDED = CHECK.code(
    "DMARC_FAIL_FORWARDED",
    "DMARC fails after a list or a forwarder that the site does not know.",
    3.0,
)
DMARC_FAIL_LENIENT = CHECK.code(
    "DMARC_FAIL_LENIENT", "DMARC fails, and the policy that applies is `none`.", 1.0
)
SPF_FAIL = CHECK.code("SPF_FAIL", "SPF says `fail`, and DMARC gives no answer.", 1.0)
ALIGNED = CHECK.code(
    "ALIGNED",
    "The From domain is authenticated, and every link stays with it. A spammer's can be too.",
    0.0,
)
ARC_TRUSTED = CHECK.code("ARC_TRUSTED", "A trusted forwarder sealed it, which excuses a failure.")
KNOWN_FORWARDER = CHECK.code(
    "KNOWN_FORWARDER",
    "A list or mailbox of the site's, or one that its users write to, passed it on.",
)
DNS_FAILED = CHECK.code("DNS_FAILED", "DNS did not answer, so authentication is incomplete.")


@section("authentication")
@dataclass(frozen=True)
class AuthenticationSettings:
    """The Authentication-Results header."""

    id: str = setting(
        "", values.HOST_NAME, "The id in our header. Empty means `postsift.` and the host's name."
    )
    trusted_verifier: str = setting(
        "",
        values.HOST_NAME,
        "The id of a verifier that runs before postsift, whose header is believed. It must strip "
        "forged copies of that header.",
    )
    trusted_sealers: tuple[str, ...] = setting(
        (), values.DOMAINS, "Forwarders whose valid ARC seal excuses an SPF or DMARC failure."
    )

    @cached_property
    def header_id(self) -> str:
        return self.id or f"postsift.{host_name()}"


@CHECK.at(Phase.HEADER)
def verify(context: Context) -> None:
    if context.envelope.login:
        return
    head = context.head
    # The site's own hosts are verified only when there is something to prove.
    is_worth_waiting = (
        context.is_from_outside
        or b"dkim-signature" in head.by_name
        or any(context.standing_with(each).reasons for each in context.recipients)
    )
    lookups = context.lookups if is_worth_waiting else None
    believed = []
    if verifier := context.policy[AuthenticationSettings].trusted_verifier:
        headers = head.by_name.get(b"authentication-results", [])
        believed = believed_results(headers, verifier, domain_of(head.author))
    if lookups or believed:
        found = authenticate(head, context.client, context.envelope_sender, believed, lookups)
        context.authentication = found
        context.sender = context.sender._replace(envelope=found.sender, author=found.author)


@CHECK.at(Phase.BODY)
def weigh(context: Context) -> None:
    if not context.is_from_outside:
        return
    found, domain = context.authentication, domain_of(context.head.author)
    if found.author == "proven":
        owner = organisation(domain)
        if all(organisation(link.host) == owner for link in context.message.links if link.host):
            context.add(ALIGNED, f"{domain} is authenticated, and no link leads elsewhere")
        return
    if found.author == "dns-failed":
        context.doubt += max(-context.policy.points_for(ALIGNED), 0.0)
    if is_incomplete := any(result.outcome == "temperror" for result in found.results):
        context.add(DNS_FAILED, "DNS did not answer, so authentication is incomplete")
    if seal := trusted_seal(context):
        if seal.outcome == "pass":
            context.add(ARC_TRUSTED, f"forwarded and sealed by {seal.domain}")
    elif failure := found.dmarc_failure:
        _weigh_failure(failure, context)
    elif found.has("spf", "fail") and not is_incomplete:
        context.add(SPF_FAIL, f"SPF does not permit {context.client.ip}")


def trusted_seal(context: Context) -> Result | None:
    """Also one that DNS kept from being verified."""
    sealers = context.policy[AuthenticationSettings].trusted_sealers
    seals = (arc for arc in context.authentication.of("arc") if arc.domain in sealers)
    return next((arc for arc in seals if arc.outcome in ("pass", "temperror")), None)


def forwarder_of(context: Context) -> str:
    """The address of the list or mailbox that passed the message on, if any did."""
    head, found = context.head, context.authentication
    if (posted := list_address(head, found)) and _is_known(posted, context):
        return posted
    return passed_on_by(head, context.envelope_sender or "", found, context.envelope.recipients)


def _is_known(forwarder: str, context: Context) -> bool:
    own = context.policy[SiteSettings].own_domains(context.envelope.recipients)
    is_own = organisation(domain_of(forwarder)) in own
    return is_own or was_written_to(context.feedback.contacts, forwarder)


def _weigh_failure(failure: Result, context: Context) -> None:
    wish = f", where the policy is {failure.policy}" if failure.policy else ""
    text = f"DMARC fails for {failure.domain or 'the From address'}{wish}"
    forwarder = forwarder_of(context)
    passed_on = f"{text}, but {domain_of(forwarder)} passed it on"
    if forwarder and _is_known(forwarder, context):
        context.add(KNOWN_FORWARDER, f"{passed_on}, which we know")
    elif failure.policy == "none":
        context.add(DMARC_FAIL_LENIENT, text)
    elif forwarder:
        context.add(DMARC_FAIL_FORWARDED, passed_on)
    # Of our own failures, only that for too many From domains has no policy.
    elif failure.policy or (not failure.domain and len(context.head.authors) > 1):
        context.add(DMARC_FAIL, text)
    else:
        context.add(DMARC_FAIL_UNSTATED, text)
