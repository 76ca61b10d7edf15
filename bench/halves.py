"""Cuts a set of mail into a half to look at and a half to report, with each campaign on one side.

It reads mail with the standard library, so that no change to postsift moves a message across.
"""

import email
import email.policy
import hashlib
import re
from itertools import pairwise
from zlib import crc32

from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

MARKUP = re.compile(rb"<style.*?</style>|<[^>]*>|&#?\w+;|https?://\S+", re.S | re.I)
WORD = re.compile(rb"[a-z\x80-\xff]{3,}")
BANDS, PER_BAND = 6, 5


def marks(raw):
    """What near-duplicates share: the subject's words, or a MinHash band of the text's pairs."""
    message = email.message_from_bytes(raw, policy=email.policy.default)
    subject = WORD.findall(str(message["subject"] or "").lower().encode(errors="replace"))
    parts = [p for p in message.walk() if p.get_content_maintype() == "text"]
    text = b" ".join(part.get_payload(decode=True) or b"" for part in parts)
    words = WORD.findall(MARKUP.sub(b" ", text).lower())
    pairs = {crc32(a + b" " + b) for a, b in pairwise(words)}
    found = [tuple(subject)] if len(subject) > 1 else []
    if len(pairs) > 10:
        least = [
            min(pair * (2654435761 + 81006 * n) % 4294967311 for pair in pairs)
            for n in range(BANDS * PER_BAND)
        ]
        found += [tuple(least[band::BANDS]) for band in range(BANDS)]
    return found


def is_reported(mail):
    """For each message, whether it lies in the half that nobody tunes on."""
    first = {}
    edges = [(n, first.setdefault(mark, n)) for n, raw in enumerate(mail) for mark in marks(raw)]
    graph = coo_array(([1] * len(edges), tuple(zip(*edges, strict=True))), (len(mail),) * 2)
    campaigns = connected_components(graph, directed=False)[1]
    side = {}
    for digest, campaign in sorted(
        zip((hashlib.sha256(raw).digest() for raw in mail), campaigns, strict=True)
    ):
        side.setdefault(campaign, bool(digest[-1] & 1))
    return [side[campaign] for campaign in campaigns]
