"""Credit for answers to the site's own mail, and for the people that its users write to.

A Message-ID is known only to those who got the message. An address is known to anyone, so it
counts only when it is authenticated.
"""

from postsift.engine.checks.check import Check, Phase
from postsift.engine.context import Context
from postsift.engine.feedback.contacts import is_reply, was_written_to

CHECK = Check("contacts", quotes_mail=False)
REPLY = CHECK.code("REPLY", "It answers a message that one of the site's users sent.", -4.0)
CORRESPONDENT = CHECK.code(
    "CORRESPONDENT",
    "It comes authenticated from someone that one of the site's users wrote to.",
    -3.0,
)


@CHECK.at(Phase.BODY)
def give_credit(context: Context) -> None:
    if not (contacts := context.feedback.contacts):
        return
    if is_reply(contacts, context.head):
        context.add(REPLY, "it answers a message from one of our users")
    elif context.sender.author == "proven" and was_written_to(contacts, context.head.author):
        context.add(CORRESPONDENT, "one of our users wrote to this sender")
