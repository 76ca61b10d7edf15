"""Tells mail for the site from mail that leaves it, where `site.domains` does not.

A digest to a stranger would show them the site's mail. The MTA's route for a recipient says most.
A hop to a named server may lead in or out, and then only mail from outside is taken to come in.
"""

from postsift.engine.mail.addresses import (
    canonical_address,
    canonical_domain,
    domain_of,
    organisation,
)
from postsift.engine.networks import is_public, parse_ip
from postsift.engine.policy.reach import own_entries
from postsift.engine.settings.policy import Policy
from postsift.engine.settings.site import SiteSettings
from postsift.engine.verdict import Envelope, Route

_TO_A_MAILBOX = ("local", "virtual", "lmtp", "dovecot", "cyrus", "procmail", "maildrop")
_OVER_SMTP = ("smtp", "esmtp")


def may_leave(
    recipient: str, route: Route, envelope: Envelope, client: str, policy: Policy
) -> bool:
    """`client` is the one behind any trusted relay."""
    if policy[SiteSettings].domains or route.mailer.startswith(_TO_A_MAILBOX):
        return False
    domain = domain_of(canonical_address(recipient))
    is_by_mx = route.mailer in _OVER_SMTP and canonical_domain(route.host.rstrip(".")) == domain
    # The harness names no route, and delivers everything itself.
    is_passed_on = route.mailer and not is_public(parse_ip(client))
    is_in_doubt = is_by_mx or is_passed_on or envelope.is_local
    is_the_mtas = organisation(domain) == organisation(canonical_domain(route.mta))
    return bool(is_in_doubt and domain and not is_the_mtas and domain not in own_entries(policy))
