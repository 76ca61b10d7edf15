"""The way that a message took before it reached the site, as the sender's side recorded it."""

import re

from postsift.engine.mail.message import Head

_HOPS = 3
_SEARCHED = 40
_HOP_BYTES = 180
_ADDRESS = re.compile(
    rb"[\[(](?:ipv6:)?(\d{1,3}(?:\.\d{1,3}){3}|[0-9a-f]{0,4}:[0-9a-f:]{2,40})[\])]", re.I
)
_INSIDE = re.compile(rb"10\.|127\.|192\.168\.|172\.(?:1[6-9]|2\d|3[01])\.|::1$|f[c-e]\w\w:", re.I)
_FETCHED = re.compile(rb" with (?:POP3|IMAP|LMTP)")
_OF_ONE_MESSAGE = re.compile(rb" (?:for|id) \S+")


def route(head: Head) -> str:
    """How many Received fields it came with, and the earliest of them.

    A milter sees only those. Delivery writes a Return-Path, and the site's own Received fields
    down to the one that names the client outside, so in delivered mail they are passed over.
    """
    hops = [b" ".join(hop[:1000].split()) for hop in head.by_name.get(b"received", [])[:_SEARCHED]]
    if b"return-path" in head.by_name:
        border = next((n for n, hop in enumerate(hops) if _is_from_outside(hop)), len(hops))
        del hops[: border + 1]
    undated = (hop.rpartition(b";")[0] or hop for hop in hops[-_HOPS:])
    kept = (_OF_ONE_MESSAGE.sub(b"", hop)[:_HOP_BYTES] for hop in undated)
    return b"\n".join((b"%d hops" % len(hops), *kept)).decode("latin-1")


def _is_from_outside(hop: bytes) -> bool:
    addresses = _ADDRESS.findall(hop.partition(b" by ")[0]) if hop[:5].lower() == b"from " else []
    return bool(addresses) and not _INSIDE.match(addresses[-1]) and not _FETCHED.search(hop)
