"""Mail from outside that has the site's own domain, or a protected person's address, in From.

Most sites never get past DMARC's p=none, so this goes by their SPF record: a client that it rules
out, with no signature to make up for that, is a forger. A site that rules nobody out cannot tell.
Nor is it sure of a shop or a newsletter that another domain vouches for.
"""

from postsift.engine.checks import authentication
from postsift.engine.checks.check import Check, Phase
from postsift.engine.content.people import BULK_ROLES, is_role, keys_in
from postsift.engine.context import Context
from postsift.engine.lists import domains
from postsift.engine.mail.addresses import canonical_address, domain_of, organisation
from postsift.engine.mail.names import shown_name
from postsift.engine.reasons import is_hard
from postsift.engine.settings.site import SiteSettings

CHECK = Check("forgery", quotes_mail=False)
OWN_DOMAIN_FORGED = CHECK.code(
    "OWN_DOMAIN_FORGED", "From is the site's own, and its SPF rules the client out.", 5.0, "hard"
)
OWN_DOMAIN_UNPROVEN = CHECK.code(
    "OWN_DOMAIN_UNPROVEN", "From is the site's own, and nothing proves or disproves that.", 1.5
)
_AUTHORS = 5


@CHECK.at(Phase.BODY)
def find_forgery(context: Context) -> None:
    found = context.authentication
    if found.author != "unproven" or not found.of("spf") or not context.is_from_outside:
        return
    site = context.policy[SiteSettings]
    own = site.own_domains(context.envelope.recipients)
    for author in map(canonical_address, context.head.authors[:_AUTHORS]):
        if author in site.addresses or organisation(domain_of(author)) in own:
            _judge(author, site, context)
            return


def _judge(author: str, site: SiteSettings, context: Context) -> None:
    domain, found = domain_of(author), context.authentication
    is_counted = any(is_hard(reason) for reason in authentication.CHECK.own(context.reasons))
    if is_counted or authentication.trusted_seal(context) or authentication.forwarder_of(context):
        return
    dmarc = {result.outcome for result in found.of("dmarc") if result.domain in (domain, "")}
    spf = _spf_of(author, context)
    if not {"pass", "temperror"}.isdisjoint({spf, *dmarc}):
        return
    is_ruled_out = spf in ("fail", "softfail") or (not spf and found.has("dmarc", "fail"))
    if is_ruled_out and not _may_be_a_service(author, site, context):
        text = f"it claims to be from our own {domain}, which does not permit {context.client.ip}"
        context.add(OWN_DOMAIN_FORGED, text)
    else:
        context.add(OWN_DOMAIN_UNPROVEN, f"nothing proves that it is from our own {domain}")


def _spf_of(author: str, context: Context) -> str:
    """What the From domain says of the client, whatever the envelope is. Empty if unknown."""
    domain = domain_of(author)
    known = [r.outcome for r in context.authentication.of("spf") if r.domain == domain]
    outcome = known[0] if known else ""
    if not (lookups := context.lookups):
        return outcome
    # Imported late: the DNS libraries would double the start-up time of `check`.
    from postsift.engine.origin.spf_check import check_spf

    outcome = outcome or check_spf(context.client, author, lookups).outcome
    if outcome == "none" and (owner := organisation(domain)) != domain:
        # A made-up subdomain has no record.
        return check_spf(context.client, f"postmaster@{owner}", lookups).outcome
    return outcome


def _may_be_a_service(author: str, site: SiteSettings, context: Context) -> bool:
    keys, _ = keys_in(shown_name(context.message))
    if author in site.addresses or any(key in site.by_key for key in keys):
        return False
    is_bulk = b"list-unsubscribe" in context.head.by_name
    vouchers = context.authentication.vouchers - domains("free-mail")
    return bool(vouchers) and (is_bulk or is_role(author.partition("@")[0], BULK_ROLES))
