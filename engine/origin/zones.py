"""An entry of `dns.blocklists`, in the form of Postfix's postscreen_dnsbl_sites."""

import re
from dataclasses import dataclass, field
from functools import cached_property

from postsift.engine.origin.account_keys import public_name
from postsift.engine.origin.known_lists import Code, KnownList, find_known

ENTRY_FORM = '"ZONE", "ZONE=CODES", "ZONE*POINTS" or "ZONE=CODES*POINTS"'
_ENTRY = re.compile(r"([a-z0-9_-]+(?:\.[a-z0-9_-]+)+)\.?(?: *= *([^*]*?))?(?: *\* *(.*))?")
_SPAN = r"[0-9]{1,3}(?:\.\.[0-9]{1,3})?"
_OCTET = rf"([0-9]{{1,3}}|\[{_SPAN}(?:;{_SPAN})*\])"
_CODES = re.compile(r"\.".join([_OCTET] * 4))
_POINTS = re.compile(r"[-+]?[0-9]{1,4}(?:\.[0-9]+)?")


@dataclass(frozen=True)
class Blocklist:
    # It may hold an account key: show `name` instead.
    zone: str = field(repr=False)
    # The values that each of an answer's four numbers may have. None admits any listing.
    codes: tuple[frozenset[int], ...] | None = None
    points: float | None = None

    @cached_property
    def name(self) -> str:
        return public_name(self.zone)

    @cached_property
    def known(self) -> KnownList | None:
        return found[0] if (found := find_known(self.zone)) else None

    def is_listing(self, answer: str) -> bool:
        return answer.startswith("127.") and not self.is_refusal(answer)

    def is_refusal(self, answer: str) -> bool:
        """127.0.0.1 (URIBL, SURBL), 127.255.255.x and 127.0.1.255 (Spamhaus)."""
        return answer == "127.0.0.1" or answer.startswith("127.255.255.") or answer.endswith(".255")

    def worth(self, answer: str, is_link: bool, usual_points: float) -> tuple[float, str]:
        """The points of one answer, and what it means if that is known."""
        points = usual_points if self.points is None else self.points
        code = self.known.codes.get(answer) if self.known else None
        if self.codes:
            numbers = map(int, answer.split("."))
            counts = all(map(frozenset.__contains__, self.codes, numbers))
            # Some lists give 127.0.0.1 a meaning, which an admin may ask for.
            counts &= not self.is_refusal(answer) or (answer == "127.0.0.1" and not self.known)
            points *= counts
        elif self.known:
            points *= _share(code, is_link, points)
        else:
            points *= self.is_listing(answer)
        # Anyone can add a link to a site of good name.
        return max(points, 0.0) if is_link else points, code.meaning if code else ""


def _share(code: Code | None, is_link: bool, points: float) -> float:
    """Positive points go to the bad codes, and negative ones to the good."""
    if code is None or (is_link and not code.counts_for_links):
        return 0.0
    return abs(code.share) if code.share * points > 0 else 0.0


def parse_blocklist(text: object) -> Blocklist:
    """A ValueError says what is wrong, and never repeats the text."""
    entry = _ENTRY.fullmatch(text.strip().lower()) if isinstance(text, str) else None
    if not entry:
        raise ValueError(f"must be {ENTRY_FORM}, each in quotes of its own")
    zone, codes, points = entry.groups()
    if points is not None and not _POINTS.fullmatch(points):
        raise ValueError("the points after * must be one number, such as 3, -2 or 1.5")
    return Blocklist(
        zone, None if codes is None else _codes(codes), None if points is None else float(points)
    )


def _codes(text: str) -> tuple[frozenset[int], ...]:
    octets = _CODES.fullmatch(text.replace(" ", ""))
    if not octets:
        raise ValueError("the codes after = must look like 127.0.0.2 or 127.0.0.[2..7;10]")
    return tuple(
        frozenset(number for span in octet.strip("[]").split(";") for number in _numbers(span))
        for octet in octets.groups()
    )


def _numbers(span: str) -> range:
    low, _, high = span.partition("..")
    if not int(low) <= int(high or low) <= 255:
        raise ValueError(f"{span} must lie from 0 to 255, with the lower number first")
    return range(int(low), int(high or low) + 1)
