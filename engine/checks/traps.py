"""Mail to an address that only spammers write to teaches the site's layer.

Anyone can make good mail arrive there, by forging the trap as a sender or by signing it up. So
bounces and known senders teach nothing, and store/traps.py bounds the rest.
"""

from postsift.engine.checks.check import Check, Needs, Phase
from postsift.engine.checks.contacts import is_vouched_for
from postsift.engine.context import Context
from postsift.engine.feedback.contacts import is_automatic
from postsift.engine.mail.addresses import canonical_address
from postsift.engine.origin.lists import keys_for
from postsift.engine.settings.site import SiteSettings

CHECK = Check("traps", needs=Needs.ENVELOPE, quotes_mail=False)
TRAPPED = CHECK.code("TRAPPED", "A stranger sent it to one of `site.traps`, so it teaches spam.")


@CHECK.at(Phase.AFTER, when=lambda policy: policy[SiteSettings].traps)
def notice_trap(context: Context) -> None:
    traps, envelope = context.policy[SiteSettings].traps, context.envelope
    delimiters = context.policy.origin.recipient_delimiter
    addresses = (canonical_address(each.address) for each in context.undecided)
    is_to_trap = any(key in traps for each in addresses for key in keys_for(each, delimiters))
    is_answer = envelope.sender in ("", "<>") or is_automatic(context.head)
    if is_to_trap and context.is_from_outside and not (is_answer or is_vouched_for(context)):
        context.add(TRAPPED, "it was sent to a spam trap")
