"""The bytes of a message that postsift takes from the MTA, as they will be handed back."""

import re
from email.utils import formatdate

from postsift.engine.checks.authentication import AuthenticationSettings
from postsift.engine.mail.headers import FIELD_END, Raw
from postsift.engine.origin.inherited import PASS_HEADER, RESULTS_HEADER, SPAM_HEADERS
from postsift.engine.origin.results import header_identifier
from postsift.engine.settings.policy import Policy
from postsift.engine.verdict import Envelope, Verdict
from postsift.milter.marks import header_edits
from postsift.milter.session import Arrival

_LINE_END = re.compile(rb"\r?\n")
_SIGNED_NAMES = re.compile(rb"[:;]\s*h\s*=([^;]*)")
_NOT_FOR_A_TRACE = re.compile(r"[^A-Za-z0-9_.:@\[\] -]")


class Copies:
    def __init__(self, raw: Raw, trace: str, policy: Policy) -> None:
        # The session ends each field with CRLF, and the MTA folds with LF alone.
        end = 0 if raw[:2] == b"\r\n" else raw.find(b"\r\n\r\n") + 2
        end = len(raw) if end == 1 else end
        self.body = raw[end:]
        self._trace = ("Received", trace)
        self._policy = policy
        own_id = policy[AuthenticationSettings].header_id
        fields = (each.removesuffix(b"\r") for each in FIELD_END.split(raw[:end]) if each)
        self._fields = [each for each in fields if not _would_pass_for_ours(each, own_id)]

    def unmarked_head(self, verdict: Verdict) -> bytes:
        """Another filter's mark stays only if it is signed, and does not call the message spam."""
        signatures = (each for each in self._fields if _name(each) == b"dkim-signature")
        listed = b":".join(names for each in signatures for names in _SIGNED_NAMES.findall(each))
        signed = set(b"".join(listed.lower().split()).split(b":"))
        fields = [
            each
            for each in self._fields
            if _name(each) not in SPAM_HEADERS
            or (_name(each) in signed and not _value(each).strip().lower().startswith(b"yes"))
        ]
        results = [("Authentication-Results", verdict.authentication)] * bool(
            verdict.authentication
        )
        return _block([*map(_field, [*results, self._trace]), *fields])

    def tagged_head(self, verdict: Verdict) -> bytes:
        fields = [each for each in self._fields if _name(each) not in SPAM_HEADERS]
        at = next((at for at, each in enumerate(fields) if _name(each) == b"subject"), None)
        watched = {} if at is None else {b"subject": [_value(fields[at])]}
        edits = header_edits(watched, verdict, self._policy)
        if edits.subject and at is not None:
            fields[at] = _field(("Subject", edits.subject))
        on_top = map(_field, [*edits.on_top, self._trace])
        return _block([*on_top, *fields, *map(_field, edits.at_end)])


def trace_of(envelope: Envelope, arrival: Arrival, queue_id: str, policy: Policy) -> str:
    """Stands in for the MTA's Received field, which no milter is shown. It names no recipient."""
    helo, client, host, queue_id = (
        _NOT_FOR_A_TRACE.sub("?", each[:255])
        for each in (
            envelope.helo.replace(" ", "?") or "unknown",
            arrival.client or f"[{envelope.client_ip}]",
            arrival.host or policy.host,
            queue_id or "NOQUEUE",
        )
    )
    protocol = ("UTF8SMTP" if arrival.is_utf8 else "ESMTP") + "A" * bool(envelope.login)
    return (
        f"from {helo} ({client})\n\tby {host} (postsift) with {protocol} id {queue_id};"
        f"\n\t{formatdate(localtime=True)}"
    )


def _would_pass_for_ours(field: bytes, own_id: str) -> bool:
    if _name(field) == RESULTS_HEADER:
        return header_identifier(_value(field)) == own_id
    return _name(field) == PASS_HEADER


def _name(field: bytes) -> bytes:
    return field.partition(b":")[0].rstrip().lower()


def _value(field: bytes) -> bytes:
    return field.partition(b":")[2]


def _field(name_and_value: tuple[str, str]) -> bytes:
    return ": ".join(name_and_value).encode()


def _block(fields: list[bytes]) -> bytes:
    return b"".join(_LINE_END.sub(b"\r\n", each) + b"\r\n" for each in fields)
