"""Reads the text parts: those that a client most likely shows, and the others that it might."""

import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE

from postsift.engine.mail import limits
from postsift.engine.mail.budget import Budget
from postsift.engine.mail.decode import to_text
from postsift.engine.mail.html import render_within
from postsift.engine.mail.links import links_in_text
from postsift.engine.mail.parts import Part
from postsift.engine.mail.rendering import Rendering, joined
from postsift.engine.mail.transfer import base64_text, undo_transfer_encoding

_CALENDAR_FOLD = re.compile(r"\n[ \t]")
_CALENDAR_TEXT = re.compile(r"^(?:SUMMARY|DESCRIPTION|LOCATION)(?:;[^:\n]*)?:(.*)", re.M | re.I)
_UTF_16_MARKS = (BOM_UTF16_LE, BOM_UTF16_BE)
_UTF_16_LABEL = re.compile("utf.?16|unicode|ucs", re.IGNORECASE)
_HTML = ("text/html", "text/x-amp-html", "text/watch-html")
_NOT_PROSE = ("text/rfc822-headers", "text/css", "text/rtf", "message/")
# How readily clients choose an alternative. They cannot show most other types at all.
_RANKS = {"text/html": 0, "text/plain": 1, "text/enriched": 2, "text/richtext": 2}


def is_text(part: Part) -> bool:
    # A multipart whose boundary never appears is shown as it stands.
    return part.media_type.startswith(("text/", "multipart/", "message/")) and not part.children


class BodyReader:
    def __init__(self, parts: list[Part], budget: Budget, most_bytes: int) -> None:
        self._root = parts[0]
        self._budget = budget
        self._texts = [part for part in parts if is_text(part)]
        self._aside = set(filter(_lies_aside, self._texts))
        self._share = _fair_share([part.end - part.start for part in self._texts], most_bytes)
        first = next((part for part in self._texts if part not in self._aside), None)
        self.charset = first.charset if first else None
        # The alternatives that were not chosen.
        self.unchosen: list[Rendering] = []
        # The HTML parts that may carry pictures in data: addresses.
        self.pictured: list[Part] = []

    def read(self) -> Rendering:
        shown = self._read(self._root)
        if shown.text or shown.images or not self._aside:
            return shown
        # With nothing else to see, a person opens the attachments.
        self._aside = set()
        self.charset = self.charset or self._texts[0].charset
        return self._read(self._root)

    def read_aside(self) -> Rendering:
        """The attachments of plain text, which some clients show below the body."""
        parts = (p for p in self._texts if p in self._aside and p.media_type == "text/plain")
        return joined(map(self._read_part, parts))

    def _read(self, part: Part) -> Rendering:
        if is_text(part):
            return Rendering() if part in self._aside else self._read_part(part)
        if part.media_type != "multipart/alternative":
            return joined(map(self._read, part.children))
        # Among equals the last is the best (RFC 2046).
        ranked = sorted(part.children, key=lambda choice: (_rank(choice), -choice.start))
        choices = [
            shown for shown in map(self._read, ranked) if shown.text or shown.images or shown.links
        ]
        best = next((shown for shown in choices if shown.text or shown.images), None)
        self.unchosen += [shown for shown in choices if shown is not best]
        return best or Rendering()

    def _read_part(self, part: Part) -> Rendering:
        def as_it_stands() -> Rendering:
            text = self._encoded(part).decode(errors="replace")
            return Rendering(text, links=links_in_text(text, self._budget))

        return self._budget.attempt("part", lambda: self._read_text(part), as_it_stands)

    def _encoded(self, part: Part) -> bytes:
        """All of a part, or else its start and its end, so that padding pushes nothing out."""
        raw, start, end = part.raw, part.start, part.end
        if end - start <= self._share:
            return raw[start:end]
        # Cut at line ends where there are any, which keeps base64 in step.
        cut, tail = start + self._share * 3 // 4, end - self._share // 4
        cut = raw.rfind(b"\n", max(cut - 1000, start), cut) + 1 or cut
        tail = raw.find(b"\n", tail, min(tail + 1000, end - 1000)) + 1 or tail
        return raw[start:cut] + raw[tail:end]

    def _read_text(self, part: Part) -> Rendering:
        data = self._encoded(part)
        is_base64 = part.encoding == b"base64"
        data = base64_text(data) if is_base64 else undo_transfer_encoding(data, part.encoding)
        # As in a browser, the mark overrules the label.
        charset = "utf-8" if data.startswith(BOM_UTF8) else part.charset
        text = _unmasked(data, part) or to_text(data, charset, part.media_type in _HTML)
        if part.media_type in _HTML:
            if b";base64," in data or part.end - part.start > self._share:
                self.pictured.append(part)
            return render_within(text, self._budget)
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        if part.media_type == "text/calendar":
            fields = "\n".join(_CALENDAR_TEXT.findall(_CALENDAR_FOLD.sub("", text)))
            text = fields.replace("\\n", "\n").replace("\\", "") or text
        elif (part.parameter("delsp") or "").lower() == "yes":
            text = text.replace(" \n", "")  # RFC 3676: the space only marks a soft break
        return Rendering(text.strip(), links=links_in_text(text, self._budget))


def _unmasked(data: bytes, part: Part) -> str:
    """Plain words that a sender passes off as UTF-16, so that a filter reads them as Chinese."""
    if data[:2] not in _UTF_16_MARKS and not _UTF_16_LABEL.search(part.charset or ""):
        return ""
    words = data[2:] if data[:2] in _UTF_16_MARKS else data
    return words.decode() if words.isascii() and b" " in words and b"\0" not in words else ""


def _lies_aside(part: Part) -> bool:
    return part.media_type.startswith(_NOT_PROSE) or part.is_attachment


def _rank(part: Part) -> int:
    """That of a multipart is the best of its own parts."""
    kinds = ("text/html" if each.children else each.media_type for each in part.children or [part])
    return min(_RANKS.get(kind, len(_RANKS)) for kind in kinds)


def _fair_share(sizes: list[int], total: int = limits.TEXT_BYTES) -> int:
    """The most bytes of each part that keeps within the total. Small parts leave the rest."""
    for index, size in enumerate(sorted(sizes)):
        share = total // (len(sizes) - index)
        if size > share:
            return share
        total -= size
    return max(sizes, default=0)
