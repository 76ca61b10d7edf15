"""A digest in text and in HTML. What it quotes of held mail is escaped, and is never a link."""

import json
import re
import time
from collections.abc import Sequence
from html import escape
from typing import NamedTuple

from postsift.engine.checks.clamav import VIRUS
from postsift.engine.reasons import Code
from postsift.engine.settings.sections import QuarantineSettings

# Mail programs make links of what looks like one.
_SCHEME_OR_WWW = re.compile(r"(?i):(?=//)|(?<=\bwww)\.")
_CELL = "padding:6px 12px 6px 0;border-top:1px solid #8884;text-align:left;vertical-align:top"


class Line(NamedTuple):
    """One recipient's copy of one message."""

    id: str
    address: str
    state: str
    score: float
    fault: str
    time: float
    login: str
    sender: str
    author: str
    subject: str
    # As stored, in JSON.
    reasons: str

    def has(self, reason: Code) -> bool:
        return any(code == reason.name for code, *_ in json.loads(self.reasons))


class DigestText(NamedTuple):
    subject: str
    text: str
    html: str


def digest_text(
    recipient: str, lines: Sequence[Line], settings: QuarantineSettings, link: str
) -> DigestText:
    """Without a recipient it is the admin's. `link` leads to where the mail can be released."""
    count = f"{len(lines)} message{'s' * (len(lines) != 1)}"
    subject = f"{count} held as spam" + (f" for {_plain(recipient)}" if recipient else "")
    days = min(settings.days, settings.most_days)
    opening = (
        f"The spam filter has held back {count} for {_plain(recipient)}."
        if recipient
        else f"The spam filter holds {count} of which no recipient has been told."
    )
    opening += " The least suspect come first." * (len(lines) > 1)
    opening += f" Held mail is kept for up to {days:g} days."
    if not recipient:
        closing = "To deliver one, run: postsift quarantine release ID"
    elif link:
        closing = "To get any of them, go to"
    else:
        closing = "To get a message, reply with its ID, or give that to your mail administrator."
    rows = [_facts(line, is_for_admin=not recipient) for line in lines]
    return DigestText(
        subject, _text(opening, rows, closing, link), _html(opening, rows, closing, link)
    )


def _facts(line: Line, is_for_admin: bool) -> dict[str, str]:
    facts = {
        "From": _plain(line.author or line.sender) or "(nobody)",
        "Subject": _plain(line.subject) or "(none)",
        "Time": time.strftime("%Y-%m-%d %H:%M", time.localtime(line.time)),
        "Score": f"{line.score:.1f}",
        "ID": line.id,
    }
    if is_for_admin:
        fault = "it holds a virus" if line.has(VIRUS) else _plain(line.fault)
        return {"To": _plain(line.address), **facts, "Fault": fault}
    return facts


def _text(opening: str, rows: list[dict[str, str]], closing: str, link: str) -> str:
    blocks = [
        "\n".join(f"{name + ':':9}{value}" for name, value in row.items() if value) for row in rows
    ]
    return "\n\n".join([opening, f"{closing} {link}".rstrip(), *blocks]) + "\n"


def _html(opening: str, rows: list[dict[str, str]], closing: str, link: str) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        return "".join(f'<{tag} style="{_CELL}"><bdi>{escape(c)}</bdi></{tag}>' for c in cells)

    table = [row("th", list(rows[0])), *(row("td", list(each.values())) for each in rows)]
    anchor = f' <a href="{escape(link)}">your held mail</a>.' if link else ""
    return (
        '<!DOCTYPE html>\n<html lang="en"><body style="font:14px/1.4 sans-serif">\n'
        f"<p>{escape(opening)}</p>\n<p>{escape(closing)}{anchor}</p>\n"
        '<table style="border-collapse:collapse">\n'
        + "".join(f"<tr>{each}</tr>\n" for each in table)
        + "</table>\n</body></html>\n"
    )


def _plain(text: str) -> str:
    """One short line, with nothing that steers the display."""
    shown = " ".join("".join(c if c.isprintable() else " " for c in text[:200]).split())
    return _SCHEME_OR_WWW.sub(r"[\g<0>]", shown)
