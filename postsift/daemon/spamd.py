"""SpamAssassin's spamd protocol, for spamc, Exim and Dovecot's Sieve scripts."""

import logging
import socket
import threading
import zlib
from contextlib import closing, suppress
from select import poll
from typing import IO

from postsift.daemon.service import Service
from postsift.engine.errors import PostsiftError
from postsift.engine.feedback.lesson import read_lesson
from postsift.engine.mail.addresses import canonical_address
from postsift.engine.mail.buffer import MessageBuffer
from postsift.engine.mail.headers import FIELD_END, Raw, find_header_block
from postsift.engine.mail.limits import MAX_STORED_BYTES
from postsift.engine.origin.lists import best_match
from postsift.engine.origin.networks import is_loopback, parse_ip
from postsift.engine.settings.policy import Policy
from postsift.engine.store.corrections import learn
from postsift.engine.verdict import Envelope, Verdict
from postsift.milter import marks

# Statuses are those of sysexits.h.
_DATAERR, _TEMPFAIL, _PROTOCOL, _NOPERM = 65, 75, 76, 77
_SCANS = ("CHECK", "SYMBOLS", "REPORT", "REPORT_IFSPAM", "PROCESS", "HEADERS")
_CLIENTS = 200
_SILENT_SECONDS = 30
_POLL_MILLISECONDS = 250
_LINE, _FIELDS, _CHUNK = 2000, 50, 1 << 16
log = logging.getLogger(__name__)


class _Refusal(Exception):
    def __init__(self, status: int, text: str) -> None:
        self.reply = f"SPAMD/1.1 {status} {text}\r\n".encode()


class Spamd:
    def __init__(self, listener: socket.socket, service: Service) -> None:
        self.is_accepting = True
        self._listener = listener
        self._service = service
        self._places = threading.Semaphore(_CLIENTS)
        threading.Thread(target=self._accept, name="spamd", daemon=True).start()

    def _accept(self) -> None:
        waiting = poll()
        waiting.register(self._listener)
        while self.is_accepting:
            if not (waiting.poll(_POLL_MILLISECONDS) and self._places.acquire(timeout=1)):
                continue
            try:
                connection, peer = self._listener.accept()
            except OSError:  # another worker was quicker
                self._places.release()
                continue
            self._service.in_flight.add(connection)
            threading.Thread(target=self._serve, args=(connection, peer), daemon=True).start()
        self._listener.close()

    def _serve(self, connection: socket.socket, peer: object) -> None:
        try:
            with suppress(OSError), connection, connection.makefile("rb") as request:
                connection.settimeout(_SILENT_SECONDS)
                try:
                    connection.sendall(
                        self._answer(request, peer[0] if isinstance(peer, tuple) else None)
                    )
                except _Refusal as refusal:
                    connection.sendall(refusal.reply)
        except Exception:
            log.exception("a spamd request failed")
        finally:
            self._service.in_flight.discard(connection)
            self._places.release()

    def _answer(self, request: IO[bytes], peer: str | None) -> bytes:
        verb, _, version = request.readline(_LINE).decode("latin-1").strip().partition(" SPAMC/")
        if verb not in (*_SCANS, "TELL", "PING", "SKIP") or not version:
            raise _Refusal(_PROTOCOL, "Bad request line")
        if verb in ("PING", "SKIP"):
            _read_fields(request)
            return b"SPAMD/1.5 0 PONG\r\n" if verb == "PING" else b""
        fields, policy = _read_fields(request), self._service.reloader.policy
        with closing(MessageBuffer()) as spool:
            _read_message(request, fields, spool)
            if verb == "TELL":
                return self._tell(spool.message(), fields, peer, policy)
            envelope = Envelope(recipients=(fields["user"],) if fields.get("user") else ())
            raw = spool.message()
            verdict = self._service.judge(envelope, raw, policy, "")
            if verdict.action == "tempfail":
                raise _Refusal(_TEMPFAIL, "EX_TEMPFAIL")
            body = _body(verb, raw, verdict, policy)
        # Clients compare the two numbers themselves, so these must agree with the verdict.
        below = round(verdict.required - 0.1, 1)
        score = marks.rounded(verdict.score)
        score = max(score, verdict.required) if verdict.is_spam else min(score, below)
        # Exim speaks 1.2, and wants the Spam line straight after the status.
        has_length = verb in ("PROCESS", "HEADERS") or (verb != "CHECK" and version >= "1.3")
        length = f"Content-length: {len(body)}\r\n" if has_length else ""
        spam = f"Spam: {verdict.is_spam} ; {score:.1f} / {verdict.required:.1f}"
        return f"SPAMD/1.1 0 EX_OK\r\n{length}{spam}\r\n\r\n".encode() + body

    def _tell(self, raw: Raw, fields: dict[str, str], peer: str | None, policy: Policy) -> bytes:
        ip = parse_ip(peer or "")
        if peer and not (is_loopback(ip) or best_match(policy.tell_networks, ip)):
            raise _Refusal(_NOPERM, "TELL is not allowed from this address")
        label = fields.get("message-class", "").lower()
        is_set, is_removed = ("local" in fields.get(name, "").lower() for name in ("set", "remove"))
        if is_set == is_removed or (is_set and label not in ("spam", "ham")):
            raise _Refusal(
                _PROTOCOL, "TELL needs Set: local with a Message-class, or Remove: local"
            )
        try:
            lesson = read_lesson(raw, policy.actions.subject_prefix)
        except PostsiftError as error:
            raise _Refusal(_DATAERR, str(error)) from error
        try:
            with self._service.reloader.databases.site() as database:
                # Anyone who can connect can say anything, so nobody speaks for the admin here.
                user = canonical_address(fields.get("user", "")) or "nobody"
                is_spam = label == "spam" if is_set else None
                changed = learn(database, [lesson], user, is_spam, self._service.reloader.model)
        except PostsiftError as error:
            log.warning("a correction was not stored: %s", error)
            raise _Refusal(_TEMPFAIL, "EX_TEMPFAIL") from error
        done = f"Did{'Set' if is_set else 'Remove'}: local\r\n" if changed else ""
        return f"SPAMD/1.1 0 EX_OK\r\n{done}\r\n".encode()


def _read_fields(request: IO[bytes]) -> dict[str, str]:
    fields: dict[str, str] = {}
    for _ in range(_FIELDS):
        if not (line := request.readline(_LINE).decode(errors="replace").strip()):
            return fields
        name, value = line.partition(":")[::2]
        fields[name.lower()] = value.strip()
    raise _Refusal(_PROTOCOL, f"More than {_FIELDS} header lines")


def _read_message(request: IO[bytes], fields: dict[str, str], spool: MessageBuffer) -> None:
    too_large = _Refusal(_DATAERR, f"The message is over {MAX_STORED_BYTES // 10**6} MB")
    stated = fields.get("content-length")
    if stated is not None and not stated.isdecimal():
        raise _Refusal(_PROTOCOL, "Bad Content-length")
    if stated and int(stated) > MAX_STORED_BYTES:
        raise too_large
    left, room = int(stated or MAX_STORED_BYTES + 1), MAX_STORED_BYTES
    inflater = zlib.decompressobj() if fields.get("compress") == "zlib" else None
    while left and (chunk := request.read(min(left, _CHUNK))):
        left -= len(chunk)
        try:
            chunk = inflater.decompress(chunk, room + 1) if inflater else chunk
        except zlib.error as error:
            raise _Refusal(_DATAERR, "Bad zlib data") from error
        if (room := room - len(chunk)) < 0:
            raise too_large
        spool.add(chunk)
    if stated and left:
        raise _Refusal(_PROTOCOL, "The message is shorter than its Content-length")


def _body(verb: str, raw: Raw, verdict: Verdict, policy: Policy) -> bytes:
    if verb in ("PROCESS", "HEADERS"):
        return _marked(raw, verdict, policy, verb == "PROCESS")
    if verb == "SYMBOLS":
        return ",".join(reason.code for reason in verdict.reasons).encode()
    if verb == "CHECK" or (verb == "REPORT_IFSPAM" and not verdict.is_spam):
        return b""
    # Codes only: Exim puts the report into a header.
    lines = [f"{reason.points:6.1f} {reason.code}" for reason in verdict.reasons]
    title = f"postsift: {marks.rounded(verdict.score):.1f} points, {verdict.required:.1f} required"
    return "\n".join([title, *lines, ""]).encode()


def _marked(raw: Raw, verdict: Verdict, policy: Policy, with_body: bool) -> bytes:
    """The message with our headers. Every other byte stays as it is."""
    # procmail hands over the mbox separator too.
    start = raw.find(b"\n") + 1 if raw[:5] == b"From " else 0
    end, body_start = find_header_block(raw, start)
    line_end = b"\r\n" if raw[: raw.find(b"\n", start) + 1].endswith(b"\r\n") else b"\n"
    fields = [f + b"\n" for f in FIELD_END.split(raw[start:end].removesuffix(b"\n")) if f]
    named: list[tuple[bytes, int]] = []
    values: dict[bytes, list[bytes]] = {}
    for name, _, value in (field.partition(b":") for field in fields):
        same = values.setdefault(name := name.strip().lower(), [])
        same.append(value.rstrip())
        named.append((name, len(same)))

    def lines(*added: tuple[str, str]) -> bytes:
        text = "".join(f"{name}: {value}\n" for name, value in added).replace("\r\n", "\n")
        return text.encode().replace(b"\n", line_end)

    edits = marks.header_edits(values, verdict, policy)
    replaced = dict.fromkeys(edits.removed, b"")
    replaced |= {(b"subject", 1): lines(("Subject", edits.subject))} if edits.subject else {}
    kept = b"".join(replaced.get(key, field) for key, field in zip(named, fields, strict=True))
    head = lines(*edits.on_top) + kept + lines(*edits.at_end) + (raw[end:body_start] or line_end)
    return raw[:start] + head + (raw[body_start:] if with_body else b"")
