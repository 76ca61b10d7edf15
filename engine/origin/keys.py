"""DKIM key records (RFC 6376, 3.6.1), of whose restrictions dkimpy applies none."""

from functools import lru_cache
from typing import Any, NamedTuple

import dkim
from dkim.util import InvalidTagValueList, parse_tag_value

_RSA_BITS = range(1024, 8193)
# dkimpy's ASN.1 reader asserts and indexes its way through a damaged key.
_MALFORMED = (dkim.DKIMException, InvalidTagValueList, ValueError, LookupError, AssertionError)


class Key(NamedTuple):
    kind: bytes
    public: Any
    bits: int
    # t=s: a signature's i= may not name a subdomain.
    is_strict: bool

    @property
    def is_acceptable(self) -> bool:
        """Neither so weak that it proves nothing, nor so large that it is slow."""
        if self.kind != b"rsa":
            return True
        return self.bits in _RSA_BITS and not self.public["publicExponent"] >> 64


@lru_cache(maxsize=1024)
def read_key(record: bytes) -> Key | None:
    """None unless the record holds a key for mail that may be used with SHA-256."""
    try:
        tags = parse_tag_value(record)
        if (
            tags.get(b"v", b"DKIM1") != b"DKIM1"
            or b"sha256" not in items(tags.get(b"h", b"sha256"))
            or {b"*", b"email"}.isdisjoint(items(tags.get(b"s", b"*")))
            or not tags.get(b"p")  # revoked
        ):
            return None
        bare = b"k=%b;p=%b" % (tags.get(b"k", b"rsa").lower(), tags[b"p"])
        public, bits, kind, _ = dkim.evaluate_pk("", bare)
    except _MALFORMED:
        return None
    return Key(kind, public, bits, b"s" in items(tags.get(b"t", b"")))


def items(value: bytes) -> list[bytes]:
    """Those of a tag whose value is a list."""
    return [item.strip() for item in value.lower().split(b":")]
