"""The reply to each spamd request."""

import logging
import socket
from contextlib import closing
from io import BufferedIOBase

from postsift.daemon.service import Service
from postsift.daemon.spamd.peers import voter_behind
from postsift.daemon.spamd.request import (
    DATAERR,
    NOPERM,
    PROTOCOL,
    TEMPFAIL,
    BadRequest,
    read_fields,
    read_message,
    read_verb,
)
from postsift.engine.errors import PostsiftError
from postsift.engine.mail.addresses import canonical_address
from postsift.engine.mail.buffer import MessageBuffer
from postsift.engine.mail.enclosed import is_mail, without_report
from postsift.engine.mail.headers import FIELD_END, Raw, find_header_block
from postsift.engine.settings.policy import Policy
from postsift.engine.store.corrections import learn, names_used
from postsift.engine.store.examining import as_delivered, examined
from postsift.engine.verdict import Envelope, Verdict
from postsift.milter import marks

log = logging.getLogger(__name__)


def answer(request: BufferedIOBase, connection: socket.socket, service: Service) -> bytes:
    verb, version = read_verb(request)
    if verb in ("PING", "SKIP"):  # at once, since monitors send no blank line
        return b"SPAMD/1.5 0 PONG\r\n" if verb == "PING" else b""
    fields, policy = read_fields(request), service.policy
    # While the peer still has to wait for us, and so is sure to be there.
    voter = voter_behind(connection, policy) if verb == "TELL" else None
    with closing(MessageBuffer()) as buffer:
        read_message(request, fields, buffer)
        raw = buffer.message()
        if buffer.is_cut_short and verb in ("PROCESS", "HEADERS", "TELL"):
            raise BadRequest(TEMPFAIL, "There is no room for the message")
        if verb == "TELL":
            return _tell(raw, fields, voter, service)
        envelope = Envelope(recipients=(fields["user"],) if fields.get("user") else ())
        verdict = service.judge(envelope, raw, policy, "")
        if verdict.action == "tempfail":
            raise BadRequest(TEMPFAIL, "EX_TEMPFAIL")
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


def _tell(raw: Raw, fields: dict[str, str], voter: str | None, service: Service) -> bytes:
    if voter is None:
        raise BadRequest(NOPERM, "TELL is not allowed from this address")
    label = fields.get("message-class", "").lower()
    is_set, is_removed = ("local" in fields.get(name, "").lower() for name in ("set", "remove"))
    if is_set == is_removed or (is_set and label not in ("spam", "ham")):
        raise BadRequest(PROTOCOL, "TELL needs Set: local with a Message-class, or Remove: local")
    if is_set and not is_mail(raw):
        raise BadRequest(DATAERR, "That is not mail: it has no header such as From or Subject")
    try:
        found = examined(without_report(raw), service.policy, service.reloader.model)
    except PostsiftError as error:
        raise BadRequest(DATAERR, str(error)) from error
    try:
        with service.reloader.databases.site() as database:
            # Anyone who can connect can say anything, so nobody speaks for the admin here.
            user = canonical_address(fields.get("user", "")) or "nobody"
            is_spam = label == "spam" if is_set else None
            lessons = as_delivered(database, [found])
            owner, model = service.policy.aliases.owner, service.reloader.model
            names = [user] if is_set else names_used(database, lessons, user, owner)
            changed = sum(learn(database, lessons, name, is_spam, model, voter) for name in names)
    except PostsiftError as error:
        log.warning("a correction was not stored: %s", error)
        raise BadRequest(TEMPFAIL, "EX_TEMPFAIL") from error
    done = f"Did{'Set' if is_set else 'Remove'}: local\r\n" if changed else ""
    return f"SPAMD/1.1 0 EX_OK\r\n{done}\r\n".encode()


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
