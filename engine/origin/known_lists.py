"""What the widely used DNS blocklists hold, and what their return codes mean."""

import re
from collections.abc import Iterable
from typing import NamedTuple


class Code(NamedTuple):
    meaning: str
    # The share of the list's points. It is negative where the code speaks for the sender.
    share: float = 1.0
    counts_for_links: bool = True


class KnownList(NamedTuple):
    # A pattern for the end of the zone. Whatever stands before that is an account key.
    zone: str
    codes: dict[str, Code]
    holds_clients: bool = False
    holds_link_addresses: bool = False
    holds_link_names: bool = False
    wants_full_host: bool = False
    # Any one of these must be listed while the list works.
    test_entries: tuple[str, ...] = ("2.0.0.127",)


def _range(prefix: str, numbers: Iterable[int], code: Code) -> dict[str, Code]:
    return {f"{prefix}.{number}": code for number in numbers}


def _bits(bits: dict[int, Code]) -> dict[str, Code]:
    """Each answer with the meaning of its weightiest bit. Bit 1 is a refusal."""
    return {
        f"127.0.0.{number}": max(found, key=lambda code: code.share)
        for number in range(2, 256, 2)
        if (found := [code for bit, code in bits.items() if number & bit])
    }


_SPAMHAUS = r"\.(?:spamhaus\.org|dq\.spamhaus\.net)"
_ZEN = {
    "127.0.0.2": Code("SBL, a source of spam"),
    "127.0.0.3": Code("CSS, a sender of low reputation"),
    **_range("127.0.0", range(4, 8), Code("XBL, a compromised host")),
    "127.0.0.9": Code("DROP, a criminal network"),
    **_range("127.0.0", (10, 11), Code("PBL, not meant to send mail", 0.5, False)),
}
_DBL = {
    **_range("127.0.1", range(2, 100), Code("a spam domain")),
    "127.0.1.4": Code("phishing"),
    "127.0.1.5": Code("malware"),
    "127.0.1.6": Code("a botnet's controller"),
    **_range("127.0.1", range(102, 200), Code("an honest site that is abused", 0.5)),
    "127.0.1.103": Code("an abused redirector", 0.25),
}
_ZRD = _range("127.0.2", range(2, 25), Code("first seen within a day", 0.5))
_URIBL = _bits({2: Code("black"), 4: Code("grey, bulk mail", 0.25), 8: Code("red, new", 0.25)})
_SURBL = _bits(
    {
        8: Code("phishing"),
        16: Code("malware"),
        64: Code("spam or abuse"),
        128: Code("a cracked site", 0.5),
        4: Code("disposable mail", 0.0),
        32: Code("a click tracker", 0.0),
    }
)
_MAILSPIKE = {
    "127.0.0.2": Code("part of a wave of spam"),
    "127.0.0.10": Code("the worst reputation"),
    "127.0.0.11": Code("a very bad reputation", 0.75),
    "127.0.0.12": Code("a bad reputation", 0.5),
    **_range("127.0.0", range(13, 18), Code("a middling reputation", 0.0)),
    **_range("127.0.0", range(18, 21), Code("a good reputation", -1.0)),
}
_KNOWN = (
    KnownList(
        f"(?:zen|sbl|xbl|pbl|sbl-xbl){_SPAMHAUS}",
        _ZEN,
        holds_clients=True,
        holds_link_addresses=True,
    ),
    KnownList(
        f"dbl{_SPAMHAUS}",
        _DBL,
        holds_link_names=True,
        wants_full_host=True,
        test_entries=("test", "dbltest.com"),
    ),
    KnownList(f"zrd{_SPAMHAUS}", _ZRD, holds_link_names=True, test_entries=()),
    KnownList(
        r"(?:multi|black|grey|red)\.uribl\.com",
        _URIBL,
        holds_link_addresses=True,
        holds_link_names=True,
        test_entries=("test.uribl.com", "test"),
    ),
    KnownList(
        r"multi\.surbl\.org",
        _SURBL,
        holds_link_addresses=True,
        holds_link_names=True,
        wants_full_host=True,
        test_entries=("test.surbl.org", "test"),
    ),
    KnownList(r"(?:bl|z)\.mailspike\.(?:net|org)", _MAILSPIKE, holds_clients=True),
    KnownList(r"(?:rep|wl)\.mailspike\.(?:net|org)", _MAILSPIKE, True, test_entries=()),
)


def find_known(zone: str) -> tuple[KnownList, str] | None:
    """The list, and its zone without an account key."""
    for known in _KNOWN:
        if found := re.search(rf"(?:^|(?<=\.)){known.zone}$", zone):
            return known, found[0]
    return None
