"""Credit for answers to the site's own mail, for those it writes to, and for its regular senders.

A Message-ID is known only to those who got the message. An address is known to anyone, so it
counts only when it is authenticated.
"""

import time

from postsift.engine.checks.check import Check, Phase
from postsift.engine.context import Context
from postsift.engine.feedback.contacts import is_familiar, is_reply, was_written_to
from postsift.engine.feedback.reputation import party_of
from postsift.engine.mail.addresses import canonical_address, domain_of
from postsift.engine.mail.hosts import is_well_known

CHECK = Check("contacts", quotes_mail=False)
REPLY = CHECK.code("REPLY", "It answers a message that one of the site's users sent.", -4.0)
CORRESPONDENT = CHECK.code(
    "CORRESPONDENT",
    "It comes authenticated from someone that one of the site's users wrote to.",
    -3.0,
)
FAMILIAR = CHECK.code(
    "FAMILIAR",
    "It comes authenticated from a sender whose mail was good in three earlier weeks.",
    -1.5,
)


@CHECK.at(Phase.BODY)
def give_credit(context: Context) -> None:
    if not (contacts := context.feedback.contacts):
        return
    if is_reply(contacts, context.head):
        context.add(REPLY, "it answers a message from one of our users")
    elif context.sender.author != "proven":
        return
    elif was_written_to(contacts, context.head.author):
        context.add(CORRESPONDENT, "one of our users wrote to this sender")
    elif is_familiar(contacts, party_of(canonical_address(context.head.author)), time.time()):
        context.add(FAMILIAR, "this sender has been sending us good mail for weeks")


def is_vouched_for(context: Context) -> bool:
    """Whether the site, or the world, knows the sender. Others' spam then says nothing of him."""
    is_proven = context.sender.author == "proven"
    return bool(CHECK.own(context.reasons)) or (
        is_proven and is_well_known(domain_of(context.head.author))
    )
