"""What a person is shown of held mail."""

import subprocess
import sys
from contextlib import suppress

import msgspec

from postsift.engine.mail.decode import to_text
from postsift.engine.mail.limits import LimitError
from postsift.engine.mail.message import read_head, read_message
from postsift.engine.mail.parts import Part, find_parts
from postsift.engine.site.explaining import FileShown, LinkShown
from postsift.web import sanitiser

# Should anything get past the sanitiser, the browser still runs and fetches nothing.
POLICY = "default-src 'none'; style-src 'unsafe-inline'; sandbox; frame-ancestors 'self'"
_HTML_BYTES, _TEXT_CHARS, _LISTED = 1_000_000, 50_000, 50
_SECONDS = 5


class Content(msgspec.Struct):
    author_name: str = ""
    text: str = ""
    has_html: bool = False
    links: list[LinkShown] = []
    attachments: list[FileShown] = []


class Preview(msgspec.Struct):
    """Without scripts, pictures or live links. Null if there is no HTML that can be shown."""

    html: str | None


def content_of(raw: bytes) -> Content:
    try:
        message = read_message(raw)
    except LimitError as error:
        return Content(text=f"This message cannot be shown: {error}.")
    links = dict.fromkeys((link.host, link.target[:300]) for link in message.links)
    return Content(
        message.author_name,
        message.text[:_TEXT_CHARS],
        bool(_html_part(raw)),
        [LinkShown(*each) for each in list(links)[:_LISTED]],
        [FileShown(*each) for each in message.attachments[:_LISTED]],
    )


def preview_of(raw: bytes) -> Preview:
    """In a process of its own: a few kilobytes of HTML can keep a parser busy for minutes."""
    if part := _html_part(raw):
        html = to_text(part.content(_HTML_BYTES), part.charset, True).encode(errors="replace")
        command = [sys.executable, "-P", sanitiser.__file__]
        with suppress(subprocess.SubprocessError):
            ran = subprocess.run(
                command, input=html, capture_output=True, timeout=_SECONDS, check=True
            )
            return Preview(ran.stdout.decode())
    return Preview(None)


def _html_part(raw: bytes) -> Part | None:
    with suppress(LimitError):
        head = read_head(raw)
        parts = find_parts(head.raw, head.start)
        return next((p for p in parts if p.media_type == "text/html" and not p.is_attachment), None)
    return None
