"""Mail that is neither judged nor changed: from the site's own networks, and from its users.

The final phase still sees it, for viruses and stolen accounts.
"""

from postsift.engine.checks.check import Check, Needs, Phase
from postsift.engine.context import Context, Ruling
from postsift.engine.networks import parse_ip
from postsift.engine.origin.lists import best_match

CHECK = Check("exemptions", needs=Needs.ENVELOPE, quotes_mail=False)
SKIPPED = CHECK.code("SKIPPED", "The client is in `skip_networks`.")
AUTHENTICATED = CHECK.code("AUTHENTICATED", "The client passed SMTP AUTH.")


@CHECK.at(Phase.HEADER)
def exempt(context: Context) -> None:
    envelope, policy = context.envelope, context.policy
    if policy.skip_networks and (
        entry := best_match(policy.skip_networks, parse_ip(envelope.client_ip))
    ):
        context.add(SKIPPED, f"the client is in skip_networks: {entry}")
    elif envelope.login and not policy.origin.scan_authenticated:
        context.add(AUTHENTICATED, "the client passed SMTP AUTH")
    else:
        return
    context.ruling = Ruling("accept", "origin")
    context.is_settled, context.marks_message = True, False
