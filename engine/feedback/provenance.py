"""Sums up where a message came from, the same way during a scan and afterwards."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Literal

from postsift.engine.feedback.lesson import Provenance
from postsift.engine.networks import parse_ip
from postsift.engine.reasons import CODES, Reason
from postsift.engine.verdict import Sender

_GIVING_SIGNS = ("sender", "links", "disguise", "authentication")
_V4_PREFIX, _V6_PREFIX = 96 + 24, 48


def provenance_of(sender: Sender, reasons: Iterable[Reason]) -> Provenance:
    signs = tuple(
        [
            reason.code
            for reason in reasons
            if reason.points > 0
            and reason.code in CODES
            and CODES[reason.code].source in _GIVING_SIGNS
        ]
    )
    proof: Literal["proven", "unproven", "unknown"] = (
        "unknown" if sender.author == "dns-failed" else sender.author
    )
    return Provenance(proof, _network_of(sender.client), signs)


@lru_cache(maxsize=1024)
def _network_of(client: str) -> str:
    ip = parse_ip(client)
    return str(ip.widened(_V4_PREFIX if ip.is_v4 else _V6_PREFIX)) if ip else ""
