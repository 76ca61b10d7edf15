"""One MTA connection: gathers each message from pymilter's callbacks, and answers for it."""

import logging
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, Protocol, TypeAlias, cast
from urllib.parse import unquote

import milter

from postsift.engine.errors import PostsiftError
from postsift.engine.mail.addresses import bare_address, canonical_address
from postsift.engine.mail.buffer import MessageBuffer
from postsift.engine.mail.headers import Raw
from postsift.engine.origin.inherited import PASS_HEADER, PASS_PARAMETER
from postsift.engine.policy.outcomes import failure
from postsift.engine.scan import refuses_at_rcpt
from postsift.engine.settings.policy import Policy
from postsift.engine.verdict import Envelope, Route, Verdict
from postsift.milter import marks

# The C module does not export the type.
Context: TypeAlias = "milter.milterContext"

_WATCHED = frozenset(marks.WATCHED)
_FIELDS_AT_ONCE = 200
_XTEXT = re.compile(r"(?:[^+]|\+(?!00)[0-9A-F]{2})*")
_ENDINGS = {"reject": milter.REJECT, "tempfail": milter.TEMPFAIL, "discard": milter.DISCARD}
_ACTIONS = milter.ADDHDRS | milter.CHGHDRS | milter.QUARANTINE | milter.DELRCPT
_SILENT = (
    milter.P_NR_CONN | milter.P_NR_HELO | milter.P_NR_MAIL | milter.P_NR_HDR | milter.P_NR_BODY
)
_ALWAYS = _SILENT | milter.P_NOUNKNOWN | milter.P_HDR_LEADSPC
# Over TCP, Postfix waits in vain after a message without header fields if their end is not sent.
# One answered event before the message keeps its packets from stalling.
_OVER_TCP, _OVER_UNIX = milter.P_NR_EOH, milter.P_NOEOH | milter.P_NODATA
_TOKEN = re.compile(rb"\s*([0-9a-f]{24})\b")
log = logging.getLogger(__name__)


class Arrival(NamedTuple):
    """What it takes, beside the envelope, to hand a message back as it came."""

    # As in MAIL FROM.
    sender: str
    # The client's name and address, and the MTA's name, as its Received field would have them.
    client: str
    host: str
    is_utf8: bool
    is_whole: bool
    routes: dict[str, Route]
    # Raises if the MTA has hung up.
    check_mta: Callable[[], None]


class Filter(Protocol):
    """What the milter needs of the daemon."""

    # The connections that are in the middle of a message.
    in_flight: set[object]

    @property
    def policy(self) -> Policy: ...

    def screen(self, envelope: Envelope, queue_id: str) -> Verdict | None: ...

    def judge(
        self,
        envelope: Envelope,
        raw: Raw,
        policy: Policy,
        queue_id: str,
        arrival: Callable[[], Arrival] | None,
    ) -> Verdict: ...

    def has_pass(self, token: str, recipient: str) -> bool: ...

    def admit(self, token: str, envelope: Envelope, raw: Raw, queue_id: str) -> Verdict | None: ...


class Session:
    def __init__(self, service: Filter, protocol: int, actions: int) -> None:
        self._service = service
        # An MTA that cannot drop a recipient also holds mail itself.
        self._can_let_go = actions & milter.DELRCPT
        self._protocol = protocol
        # With this option values come, and must go, with the space after the colon.
        self._space = " " if protocol & milter.P_HDR_LEADSPC else ""
        self._header_format = b"%b:%b\r\n" if self._space else b"%b: %b\r\n"
        self.header_answer = self._answer(milter.P_NR_HDR)
        self._client_ip = self._helo = ""
        self._is_local = False
        self._reset()

    def _reset(self) -> None:
        self._sender = self._login = ""
        self._parameters = b""
        self._recipients: list[str] = []
        self._routes: dict[str, tuple[str, str]] = {}
        self._watched: dict[bytes, list[bytes]] = {}
        self.new_fields: list[tuple[str, bytes]] = []
        self._buffer = MessageBuffer()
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
        self._parameters = b" ".join(parameters)
        self._login = _macro(context, "{auth_authen}")
        if "+" in self._login:
            self._login = _as_typed(self._login, _macro(context, "v"))
        return self._answer(milter.P_NR_MAIL)

    def rcpt(self, context: Context, address: bytes, *parameters: bytes) -> int:
        recipient = address.decode(errors="replace")
        if not self._protocol & milter.P_NR_RCPT and not (
            (token := self._pass()) and self._service.has_pass(token, recipient)
        ):
            envelope = self._envelope((recipient,), len(self._recipients))
            if refusal := self._service.screen(envelope, _macro(context, "i")):
                return self._apply(context, refusal, self._service.policy)
        self._recipients.append(recipient)
        self._routes[recipient] = _macro(context, "{rcpt_mailer}"), _macro(context, "{rcpt_host}")
        return self._answer(milter.P_NR_RCPT)

    def add_fields(self) -> None:
        """Takes over what the header callback has gathered."""
        fields = [(name.encode(), value) for name, value in self.new_fields]
        self.new_fields.clear()
        for name, value in fields:
            if (lower := name.lower()) in _WATCHED:
                self._watched.setdefault(lower, []).append(value)
        self._buffer.add(b"".join(map(self._header_format.__mod__, fields)))

    def end_of_header(self, context: Context) -> int:
        return self._answer(milter.P_NR_EOH)

    def body(self, context: Context, chunk: bytes) -> int:
        if not self._in_body:
            self._in_body = True
            self.add_fields()
            self._buffer.add(b"\r\n")
        self._buffer.add(chunk)
        return self._answer(milter.P_NR_BODY)

    def end(self, context: Context) -> int:
        policy = self._service.policy
        try:
            if self.is_damaged:
                raise RuntimeError("part of the message was not received")
            if self.new_fields:
                self.add_fields()
            envelope = self._envelope(tuple(self._recipients))
            queue_id = _macro(context, "i")
            raw = self._buffer.message()
            if (token := self._pass()) and (
                own := self._service.admit(token, envelope, raw, queue_id)
            ):
                if PASS_HEADER in self._watched:
                    context.chgheader(PASS_HEADER.decode(), 1, None)
                return self._apply(context, own, policy)
            arrival = (lambda: self._arrival(context)) if self._can_let_go else None
            verdict = self._service.judge(envelope, raw, policy, queue_id, arrival)
            return self._apply(context, verdict, policy)
        except Exception as error:
            if isinstance(error, milter.error):
                log.warning("the MTA has hung up, or would not take a change: %s", error)
            else:
                log.exception("a message could not be handled, and on_error applies")
            accepts = failure("", Envelope(), policy).action == "accept"
            return milter.CONTINUE if accepts else milter.TEMPFAIL
        finally:
            self.abort(context)

    def abort(self, context: Context) -> int:
        if self in self._service.in_flight:
            self._buffer.close()
            self._reset()
            self._service.in_flight.discard(self)
        return milter.CONTINUE

    def _envelope(self, recipients: tuple[str, ...], earlier: int = 0) -> Envelope:
        sender = canonical_address(self._sender)
        return Envelope(
            self._client_ip, self._helo, sender, recipients, self._login, self._is_local, earlier
        )

    def _pass(self) -> str:
        """What the message shows to say that postsift itself sends it."""
        if PASS_PARAMETER in self._parameters:
            shown = self._parameters.partition(PASS_PARAMETER)[2]
        elif PASS_HEADER in self._watched:
            shown = self._watched[PASS_HEADER][0]
        else:
            return ""
        return found[1].decode() if (found := _TOKEN.match(shown)) else ""

    def _arrival(self, context: Context) -> Arrival:
        is_utf8 = b"SMTPUTF8" in self._parameters.upper().split()
        client, host = _macro(context, "_"), _macro(context, "j")

        def check_mta() -> None:
            try:
                context.progress()
            except milter.error:
                raise PostsiftError("the MTA has hung up") from None

        is_whole = not self._buffer.is_cut_short
        routes = {to: Route(*hop, host) for to, hop in self._routes.items()}
        return Arrival(self._sender, client, host, is_utf8, is_whole, routes, check_mta)

    def _apply(self, context: Context, verdict: Verdict, policy: Policy) -> int:
        if verdict.reply:
            context.setreply(*verdict.reply)
        if verdict.action in _ENDINGS:
            return _ENDINGS[verdict.action]
        if verdict.taken and verdict.action == "quarantine":
            return milter.DISCARD
        for recipient in verdict.taken:
            # Sendmail wants it as it came, and Postfix without its source route.
            for spelling in {recipient, f"<{bare_address(recipient)}>"}:
                context.delrcpt(spelling)
        edits = marks.header_edits(self._watched, verdict, policy)
        for removed, number in edits.removed:
            context.chgheader(removed.decode(), number, None)
        if edits.subject:
            with suppress(milter.error):  # too long for a packet
                context.chgheader("Subject", 1, self._space + edits.subject)
        for name, value in edits.at_end:
            context.addheader(name, self._space + value)
        for name, value in reversed(edits.on_top):
            context.addheader(name, self._space + value, 0)
        if verdict.action == "quarantine":
            context.quarantine(f"postsift: {verdict.score:.1f} points")
        return milter.CONTINUE


def register(service: Filter, over_tcp: bool) -> None:
    def negotiate(context: Context, options: list[int]) -> int:
        wanted = _ALWAYS | (_OVER_TCP if over_tcp else _OVER_UNIX)
        wanted |= 0 if refuses_at_rcpt(service.policy) else milter.P_NR_RCPT
        options[:] = options[0] & _ACTIONS, options[1] & wanted, 0, 0
        context.setpriv(Session(service, options[1], options[0]))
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
    milter.set_header_callback(_header)
    milter.set_eoh_callback(_guarded(Session.end_of_header))
    milter.set_body_callback(_guarded(Session.body))
    milter.set_eom_callback(_guarded(Session.end))
    milter.set_abort_callback(_guarded(Session.abort))
    milter.set_close_callback(close)
    milter.register("postsift", negotiate=negotiate, data=lambda context: milter.CONTINUE)


def _header(context: Context, name: str, value: bytes) -> int:
    """Called for each of some forty fields, so it does as little as it can."""
    session: Any = context.getpriv()
    if session is None:
        return milter.CONTINUE
    session.new_fields.append((name, value))
    if len(session.new_fields) >= _FIELDS_AT_ONCE:
        _guarded(lambda session, context: session.add_fields())(context)
    answer: int = session.header_answer
    return answer


def _guarded(method: Callable[..., Any]) -> Callable[..., int]:
    """Remembers a fault until the end of the message, the only time that it can be answered."""

    def callback(context: Context, *arguments: object) -> int:
        session: Any = context.getpriv()
        if session is None:
            return milter.CONTINUE
        try:
            answer: int = method(session, context, *arguments)
        except Exception:
            log.exception("the %s callback failed", method.__name__)
            session.is_damaged = True
            return milter.CONTINUE
        return answer

    return callback


def _as_typed(login: str, version: str) -> str:
    """Sendmail gives a login as xtext (RFC 3461). Postfix does not, and names itself."""
    if version[:1].isalpha() or not _XTEXT.fullmatch(login):
        return login
    return unquote(login.replace("%", "%25").replace("+", "%"), errors="replace")


def _macro(context: Context, name: str) -> str:
    try:
        return context.getsymval(name) or ""
    except UnicodeDecodeError as error:
        return error.object.decode(errors="replace")
