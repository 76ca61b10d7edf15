"""The sender's name as a mail client shows it."""

import re

from postsift.engine.mail.decode import header_text
from postsift.engine.mail.letters import as_shown
from postsift.engine.mail.message import Message

_COMMENT = re.compile(rb"\(([^()]+)\)")


def shown_name(message: Message) -> str:
    """The display name, or else the comment of the old form `pat@example.org (Pat)`."""
    if message.author_name or not (comment := _COMMENT.search(message.head.first(b"from"))):
        return message.author_name
    return as_shown(header_text(comment[1], message.charset))[0]
