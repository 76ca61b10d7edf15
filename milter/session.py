"""One MTA connection: gathers each message from pymilter's callbacks, and answers for it."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias, cast

import milter

from postsift.daemon.service import Service
from postsift.engine.mail.addresses import canonical_address
from postsift.engine.mail.buffer import MessageBuffer
from postsift.engine.origin.results import header_identifier
from postsift.engine.origin_check import refusal_at_rcpt
from postsift.engine.policy.policy import Policy
from postsift.engine.scan import failure
from postsift.engine.verdict import Envelope, Verdict
from postsift.milter import marks

# The C module does not export the type.
Context: TypeAlias = "milter.milterContext"

_RESULTS = "authentication-results"
_WATCHED = frozenset((*marks.SPAM_HEADERS, _RESULTS, "subject"))
_ACTIONS = milter.ADDHDRS | milter.CHGHDRS | milter.QUARANTINE
_SILENT = (
    milter.P_NR_CONN | milter.P_NR_HELO | milter.P_NR_MAIL | milter.P_NR_HDR | milter.P_NR_BODY
)
_ALWAYS = _SILENT | milter.P_NOEOH | milter.P_NOUNKNOWN | milter.P_HDR_LEADSPC
log = logging.getLogger(__name__)


class Session:
    def __init__(self, service: Service, protocol: int) -> None:
        self._service = service
        self._protocol = protocol
        # With this option values come, and must go, with the space after the colon.
        self._space = " " if protocol & milter.P_HDR_LEADSPC else ""
        self._header_format = b"%b:%b\r\n" if self._space else b"%b: %b\r\n"
        self._header_answer = self._answer(milter.P_NR_HDR)
        self._client_ip = self._helo = ""
        self._is_local = False
        self._reset()

    def _reset(self) -> None:
        self._sender = self._login = ""
        self._recipients: list[str] = []
        self._watched: dict[str, list[bytes]] = {}
        self._spool = MessageBuffer()
        self._in_body = self.is_damaged = False

    def _answer(self, silence: int) -> int:
        return milter.NOREPLY if self._protocol & silence else milter.CONTINUE

    def connect(self, context: Context, name: str, family: int, peer: Any) -> int:
        if isinstance(peer, tuple):
            self._client_ip = peer[0]
            # Postfix presents mail from the sendmail command as localhost, port 0.
            self._is_local = peer[1] == 0 and peer[0] in ("127.0.0.1", "::1")
        return self._answer(milter.P_NR_CONN)

    def helo(self, context: Context, name: str) -> int:
        self._helo = name
        return self._answer(milter.P_NR_HELO)

    def mail(self, context: Context, sender: bytes, *parameters: bytes) -> int:
        self.abort(context)
        self._service.in_flight.add(self)
        self._sender = sender.decode(errors="replace")
        self._login = _macro(context, "{auth_authen}")
        return self._answer(milter.P_NR_MAIL)

    def rcpt(self, context: Context, address: bytes, *parameters: bytes) -> int:
        recipient = address.decode(errors="replace")
        if not self._protocol & milter.P_NR_RCPT:
            envelope = self._envelope((recipient,))
            if reason := refusal_at_rcpt(envelope, recipient, self._service.live.policy):
                self._service.report_refused(envelope, reason, _macro(context, "i"))
                context.setreply(*marks.BLOCKED_REPLY)
                return milter.REJECT
        self._recipients.append(recipient)
        return self._answer(milter.P_NR_RCPT)

    def header(self, context: Context, name: str, value: bytes) -> int:
        if name.lower() in _WATCHED:
            self._watched.setdefault(name.lower(), []).append(value)
        self._spool.add(self._header_format % (name.encode(), value))
        return self._header_answer

    def body(self, context: Context, chunk: bytes) -> int:
        if not self._in_body:
            self._in_body = True
            self._spool.add(b"\r\n")
        self._spool.add(chunk)
        return self._answer(milter.P_NR_BODY)

    def end(self, context: Context) -> int:
        policy = self._service.live.policy
        try:
            if self.is_damaged:
                raise RuntimeError("part of the message was not received")
            envelope = self._envelope(tuple(self._recipients))
            queue_id = _macro(context, "i")
            verdict = self._service.judge(envelope, self._spool.message(), policy, queue_id)
            return self._apply(context, verdict, policy)
        except Exception:
            log.exception("a message could not be handled, and on_error applies")
            accepts = failure("", policy).action == "accept"
            return milter.CONTINUE if accepts else milter.TEMPFAIL
        finally:
            self.abort(context)

    def abort(self, context: Context) -> int:
        if self in self._service.in_flight:
            self._spool.close()
            self._reset()
            self._service.in_flight.discard(self)
        return milter.CONTINUE

    def _envelope(self, recipients: tuple[str, ...]) -> Envelope:
        sender = canonical_address(self._sender)
        return Envelope(
            self._client_ip, self._helo, sender, recipients, self._login, self._is_local
        )

    def _apply(self, context: Context, verdict: Verdict, policy: Policy) -> int:
        if verdict.action in ("reject", "tempfail"):
            context.setreply(*marks.refusal(verdict))
            return milter.REJECT if verdict.action == "reject" else milter.TEMPFAIL
        if not verdict.marks_message:
            return milter.CONTINUE
        for name, values in self._watched.items():
            # From the last copy to the first: Postfix renumbers after each delete, Sendmail not.
            for index in range(len(values), 0, -1):
                if name in marks.SPAM_HEADERS or (
                    name == _RESULTS
                    and header_identifier(values[index - 1]) == policy.authentication_id
                ):
                    context.chgheader(name, index, None)
        if verdict.is_spam and (prefix := policy.actions.subject_prefix.strip()):
            self._prefix_subject(context, prefix)
        for name, value in marks.spam_headers(verdict):
            context.addheader(name, self._space + value)
        if verdict.authentication:
            context.addheader("Authentication-Results", self._space + verdict.authentication, 0)
        if verdict.action == "quarantine":
            context.quarantine(f"postsift: {verdict.score:.1f} points")
        return milter.CONTINUE

    def _prefix_subject(self, context: Context, prefix: str) -> None:
        if "subject" not in self._watched:
            context.addheader("Subject", self._space + prefix)
        elif subject := marks.prefixed_subject(self._watched["subject"][0], prefix):
            with suppress(milter.error):  # too long for a packet
                context.chgheader("Subject", 1, self._space + subject)


def register(service: Service, over_tcp: bool) -> None:
    def negotiate(context: Context, options: list[int]) -> int:
        # Over TCP one answered event before the message keeps the MTA's packets from stalling.
        wanted = _ALWAYS | (0 if over_tcp else milter.P_NODATA)
        wanted |= 0 if service.live.policy.blocks_anyone else milter.P_NR_RCPT
        options[:] = options[0] & _ACTIONS, options[1] & wanted, 0, 0
        context.setpriv(Session(service, options[1]))
        return milter.CONTINUE

    def close(context: Context) -> int:
        session = cast(Session | None, context.setpriv(None))
        return session.abort(context) if session else milter.CONTINUE

    milter.set_flags(_ACTIONS)
    # Under any other policy an exception in a no-reply callback leaves the MTA waiting.
    milter.set_exception_policy(milter.CONTINUE)
    milter.set_connect_callback(_guarded(Session.connect))
    milter.set_helo_callback(_guarded(Session.helo))
    milter.set_envfrom_callback(_guarded(Session.mail))
    milter.set_envrcpt_callback(_guarded(Session.rcpt))
    milter.set_header_callback(_guarded(Session.header))
    milter.set_body_callback(_guarded(Session.body))
    milter.set_eom_callback(_guarded(Session.end))
    milter.set_abort_callback(_guarded(Session.abort))
    milter.set_close_callback(close)
    milter.register("postsift", negotiate=negotiate, data=lambda context: milter.CONTINUE)


def _guarded(method: Callable[..., int]) -> Callable[..., int]:
    """Remembers a fault until the end of the message, the only time that it can be answered."""

    def callback(context: Context, *arguments: object) -> int:
        session: Any = context.getpriv()
        if session is None:
            return milter.CONTINUE
        try:
            return method(session, context, *arguments)
        except Exception:
            log.exception("the %s callback failed", method.__name__)
            session.is_damaged = True
            return milter.CONTINUE

    return callback


def _macro(context: Context, name: str) -> str:
    try:
        return context.getsymval(name) or ""
    except UnicodeDecodeError as error:
        return error.object.decode(errors="replace")
