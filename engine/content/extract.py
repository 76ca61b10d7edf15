"""The bounded part of a message that a model reads, and that training keeps."""

import re

import msgspec

from postsift.engine.content.route import route
from postsift.engine.content.signals import signals
from postsift.engine.mail.message import Message

# Only fields that the sender's side writes. Delivery adds none of them, so a message scores the
# same at the milter and in a mailbox. docs/reading.md lists them too.
HEADERS_READ = (
    b"from", b"reply-to", b"sender", b"to", b"cc", b"message-id", b"in-reply-to", b"references",
    b"date", b"mime-version", b"content-type", b"content-transfer-encoding", b"x-mailer",
    b"user-agent", b"organization", b"x-priority", b"x-msmail-priority", b"importance",
    b"x-mimeole", b"precedence", b"auto-submitted", b"list-id", b"list-unsubscribe", b"errors-to",
)  # fmt: skip
HEAD_CHARS = 3000
TAIL_CHARS = 1000
END_CHARS = 320
_FIELD_BYTES = 160
_LINK_CHARS = 600
_SUBJECT_CHARS = 300
_SPAM_TAG = re.compile(
    r"[\[{(*<]{1,9} ?(?:(?:possible|probable|suspected|likely) )?(?:spam|junk)\b"
    r"[^\]})*>]{0,20}[\]})*>]{1,9}"
    r"|^SPAM:",
    re.IGNORECASE,
)
_WORD = re.compile(r"[^\W\d_]{2}")
_WINDOW = 1000


class Extract(msgspec.Struct, frozen=True):
    subject: str
    text: str
    author_name: str = ""
    # The fields above, and then the targets of the first links.
    headers: str = ""
    signals: tuple[str, ...] = ()
    # Empty if it is not known, as in what release 0.1.0 kept.
    route: str = ""

    @property
    def identity(self) -> tuple[str, str, str]:
        """What two copies of a message share, whichever way they came."""
        return self.subject, self.text, self.headers


def extract(message: Message, subject_tag: str = "") -> Extract:
    subject = message.subject.replace(subject_tag, "") if subject_tag else message.subject
    subject = " ".join(_SPAM_TAG.sub("", subject).split())[:_SUBJECT_CHARS]
    text = bounded_text(message.text)
    fields = message.head.by_name
    headers = [
        name + b": " + b" ".join(fields[name][0][:1000].split())[:_FIELD_BYTES]
        for name in HEADERS_READ
        if name in fields
    ]
    targets = " ".join(dict.fromkeys(link.target[:80] for link in message.links[:30]))
    return Extract(
        subject,
        text,
        message.author_name[:100],
        b"\n".join(headers).decode("latin-1") + targets[:_LINK_CHARS],
        tuple(signals(message, subject, text)),
        route(message.head),
    )


def ends(whole: Extract) -> list[Extract]:
    """The opening and the close of the text, each with the subject. A short text has one end."""
    words = whole.text.split()
    # No end has more words than half its characters.
    del words[END_CHARS:-END_CHARS]
    text = " ".join(words)
    is_short = len(text) <= 1.3 * END_CHARS
    parts = [text] if is_short else [text[:END_CHARS], text[-END_CHARS:]]
    return [with_text(whole, part) for part in parts]


def with_text(whole: Extract, text: str) -> Extract:
    """A passage in place of the text and the headers."""
    return Extract(whole.subject, text, whole.author_name, "", whole.signals)


def bounded_text(text: str) -> str:
    """The start and the end of a long text, after filler is taken out."""
    if len(text) <= HEAD_CHARS + TAIL_CHARS:
        return text
    if any(map(_is_filler, (text[:_WINDOW], text[_WINDOW:HEAD_CHARS], text[-_WINDOW:]))):
        words = [word[:200] for word in dict.fromkeys(text.split()) if _WORD.search(word)]
        text = " ".join(words)
        if len(text) <= HEAD_CHARS + TAIL_CHARS:
            return text
    return text[:HEAD_CHARS] + "\n" + text[-TAIL_CHARS:]


def _is_filler(window: str) -> bool:
    """Blank, or the same few words over and over. Unspaced scripts have many different letters."""
    return len(set(window.split())) < 20 and len(set(window)) < 36
