"""Verifies one signature, of DKIM or ARC, by dkimpy on our resolver."""

import base64
import logging
from contextlib import suppress
from typing import NamedTuple

import dkim
from dkim.util import InvalidTagValueList, parse_tag_value

from postsift.engine.mail.addresses import canonical_domain, domain_of
from postsift.engine.mail.message import Head
from postsift.engine.origin.body_hash import body_hash
from postsift.engine.origin.faults import DnsFailure, log_fault
from postsift.engine.origin.keys import Key, items, read_key
from postsift.engine.origin.resolver import Lookups

Field = tuple[bytes, bytes]

SIGNED_BYTES = 200_000
_SIGNED_FIELDS = 200
_FIELD_BYTES = 4096
_KEY_RECORDS = 10
_KEYS_TRIED = 3
_quiet = logging.Logger("dkim", logging.CRITICAL)


class Signature(NamedTuple):
    field: Field
    # Empty if they cannot be read.
    tags: dict[bytes, bytes]
    domain: str

    @property
    def key_name(self) -> str:
        return f"{self.tags[b's'].decode(errors='replace')}._domainkey.{self.domain}"


def read_signature(field: Field) -> Signature:
    tags: dict[bytes, bytes] = {}
    with suppress(InvalidTagValueList):
        tags = parse_tag_value(field[1]) if len(field[1]) <= _FIELD_BYTES else {}
    return Signature(field, tags, canonical_domain(tags.get(b"d", b"").decode(errors="replace")))


class SignedMessage:
    """Outcomes are those of RFC 8601. A signature that may be sound but proves too little (SHA-1,
    a weak key, part of the body) gets `policy`."""

    def __init__(self, head: Head, lookups: Lookups) -> None:
        self.head = head
        self._lookups = lookups
        self._body_hashes: dict[bool, tuple[bytes, int]] = {}

    def ask_for_key(self, signature: Signature) -> None:
        if signature.domain and b"s" in signature.tags:
            self._lookups.start(signature.key_name, "TXT")

    def outcome(self, signature: Signature, sealed: list[Field] | None = None) -> str:
        """An ARC seal covers `sealed`, in that order; any other signature names what it covers."""
        try:
            if sealed is None:
                return self._of_signature(signature)
            return self._of_seal(signature, sealed)
        except DnsFailure:
            return "temperror"
        except (dkim.DKIMException, ValueError):  # a malformed tag, number or base64 value
            return "permerror"
        except Exception as error:
            log_fault("ARC" if _is_arc(signature) else "DKIM", signature.domain, error)
            return "permerror"

    def _of_signature(self, signature: Signature) -> str:
        tags, is_arc = signature.tags, _is_arc(signature)
        if not is_arc and b"@" not in tags.get(b"i", b"@"):
            return "permerror"
        required = [b"i" if is_arc else b"v", b"a", b"b", b"bh", b"d", b"h", b"s"]
        dkim.validate_signature_fields(tags, required, is_arc)
        names = items(tags[b"h"])
        if b"arc-seal" in names if is_arc else b"from" not in names:
            return "permerror"
        if tags[b"a"] == b"rsa-sha1" or len(names) > _SIGNED_FIELDS:  # RFC 8301 retired SHA-1
            return "policy"
        method = tags.get(b"c", b"relaxed/relaxed" if is_arc else b"simple/simple")
        digest, length = self._body_hash(method.endswith(b"/relaxed"))
        if int(tags.get(b"l", length)) < length:
            return "policy"
        if digest != base64.b64decode(tags[b"bh"]):
            return "fail"
        wanted = set(names)
        signed = [field for field in self.head.fields if field[0].lower() in wanted]
        if len(signed) > 2 * _SIGNED_FIELDS or sum(len(v) for _, v in signed) > SIGNED_BYTES:
            return "policy"
        return self._by_any_key(signature, method, names, signed)

    def _of_seal(self, seal: Signature, sealed: list[Field]) -> str:
        dkim.validate_signature_fields(seal.tags, [b"i", b"a", b"b", b"cv", b"d", b"s"], True)
        if b"h" in seal.tags:
            return "permerror"
        names = [name.lower() for name, _ in sealed]
        # Fields of one name are taken from the bottom up.
        return self._by_any_key(seal, b"relaxed/relaxed", names, sealed[::-1])

    def _by_any_key(
        self, signature: Signature, method: bytes, names: list[bytes], fields: list[Field]
    ) -> str:
        records = self._lookups.get(signature.key_name, "TXT")[:_KEY_RECORDS]
        keys = [key for key in map(read_key, records) if key and _may_sign(key, signature)]
        acceptable = [key for key in keys if key.is_acceptable]
        if not acceptable:
            return "policy" if keys else "permerror"
        verifier = dkim.DKIM(logger=_quiet)
        verifier.headers = [_with_crlf(field) for field in fields]
        # Without bh=, dkimpy leaves the body alone.
        tags = {b"a": signature.tags[b"a"], b"b": signature.tags[b"b"], b"c": method}
        for key in acceptable[:_KEYS_TRIED]:
            verifier.pk, verifier.keysize, verifier.ktag = key.public, key.bits, key.kind
            verifier.seqtlsrpt = False
            if verifier.verify_sig_process(tags, list(names), _with_crlf(signature.field), None):
                return "pass"
        return "fail"

    def _body_hash(self, relaxed: bool) -> tuple[bytes, int]:
        if relaxed not in self._body_hashes:
            self._body_hashes[relaxed] = body_hash(self.head.raw, self.head.body_start, relaxed)
        return self._body_hashes[relaxed]


def _is_arc(signature: Signature) -> bool:
    return signature.field[0].lower() != b"dkim-signature"


def _may_sign(key: Key, signature: Signature) -> bool:
    identity = "" if _is_arc(signature) else signature.tags.get(b"i", b"").decode(errors="replace")
    if key.is_strict and identity and domain_of(identity) != signature.domain:
        return False
    return signature.tags[b"a"].startswith(key.kind + b"-")


def _with_crlf(field: Field) -> Field:
    return field[0], field[1].replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") + b"\r\n"
