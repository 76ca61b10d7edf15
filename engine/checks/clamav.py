"""Has clamd scan mail with attachments, whoever sends it: viruses come from infected friends.

clamd works on a thread of its own while the other checks run. Only a signature makes a virus. Its
heuristics flag honest newsletters, and so only add points, and a message past its limits is one
that was not scanned.
"""

import time
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, cast

from postsift.engine.checks.check import Check, Needs, Phase
from postsift.engine.context import Context, Ruling
from postsift.engine.endpoints import Endpoint
from postsift.engine.mail.limits import LimitError
from postsift.engine.mail.parts import find_readings
from postsift.engine.reasons import Reason
from postsift.engine.settings import values
from postsift.engine.settings.fields import section, setting
from postsift.engine.settings.policy import Policy
from postsift.engine.verdict import Action, Reply

if TYPE_CHECKING:
    from postsift.engine.clamd import Request

CHECK = Check("clamav", needs=Needs.ENVELOPE, quotes_mail=False)
VIRUS = CHECK.code(
    "VIRUS", "[clamd](clamav.md) found a virus, and `on_virus` applies. The score is 100."
)
CLAMAV_HEURISTIC = CHECK.code(
    "CLAMAV_HEURISTIC", "clamd finds it suspect, but by no signature of a virus.", 2.5
)
CLAMAV_LIMIT = CHECK.code("CLAMAV_LIMIT", "It is past a limit of clamd, whose `on_limit` applies.")
CLAMAV_FAILED = CHECK.code("CLAMAV_FAILED", "clamd gave no verdict, and its `on_error` applies.")

_REPLIES = {
    VIRUS.name: Reply("550", "5.7.1", "The message contains a virus"),
    CLAMAV_LIMIT.name: Reply("552", "5.3.4", "The message is too large for the virus scanner"),
    CLAMAV_FAILED.name: Reply("451", "4.3.0", "The virus scanner is down; try again later"),
}
# The rest of the scan's time is for the answer to the MTA.
_SHARE_OF_DEADLINE = 0.9
_BODIES = ("text/plain", "text/html", "multipart/")


def _socket(value: Any) -> str:
    if not isinstance(value, str) or "\0" in value:
        raise ValueError
    if value:
        address_of(value)
    return value


def address_of(text: str) -> Endpoint:
    try:
        return Endpoint.parse(f"unix:{text}" if text.startswith("/") else text)
    except ValueError:
        raise ValueError from None


@section("clamav")
@dataclass(frozen=True)
class ClamavSettings:
    """Scanning attachments with [ClamAV](clamav.md)."""

    socket: str = setting(
        "",
        values.Kind('"/PATH", "unix:PATH" or "HOST:PORT"', _socket),
        "Where clamd listens. Empty means no scan.",
    )
    on_virus: Literal["reject", "quarantine", "tag"] = setting(
        "reject", values.choice("reject", "quarantine", "tag"), "For mail with a virus."
    )
    on_error: Literal["accept", "tempfail"] = setting(
        "accept", values.choice("accept", "tempfail"), "When clamd is down, fails or is too slow."
    )
    on_limit: Literal["accept", "tag", "quarantine", "reject"] = setting(
        "accept",
        values.choice("accept", "tag", "quarantine", "reject"),
        "When clamd says that a message is past its limits.",
    )
    timeout: float = setting(
        9.0, values.number(0.01, 240), "Seconds to wait for it, within `actions.deadline`."
    )


def _is_on(policy: Policy) -> bool:
    return bool(policy[ClamavSettings].socket)


@CHECK.at(Phase.HEADER, when=_is_on)
def start_early(context: Context) -> None:
    if not context.recollection and _has_files(context):
        context.notes[CHECK.name] = _request(context)


@CHECK.at(Phase.FINAL, when=_is_on)
def act_on_answer(context: Context) -> None:
    if context.recollection:
        for reason in CHECK.own(context.recollection.reasons):
            _apply(reason, context)
    elif request := cast("Request | None", context.notes.get(CHECK.name)) or _late_request(context):
        context.clock.while_waiting()
        if found := _reason_for(request):
            _apply(found, context)


def _has_files(context: Context) -> bool:
    """Without reading the body, which takes about as long as clamd does."""
    try:
        readings = find_readings(context.head.raw, context.head.start)
    except LimitError:
        return True
    return any(
        part.is_attachment or part.file_name() or not part.media_type.startswith(_BODIES)
        for parts in readings
        for part in parts
    )


def _late_request(context: Context) -> "Request | None":
    """For files that only reading brings out, such as uuencoded ones."""
    with suppress(LimitError, TimeoutError):
        return _request(context) if context.accepted and context.message.attachments else None
    return None


def _request(context: Context) -> "Request":
    from postsift.engine.clamd import Request

    settings, head, now = context.policy[ClamavSettings], context.head, time.monotonic()
    seconds = min(settings.timeout, _SHARE_OF_DEADLINE * (context.clock.deadline - now))
    return Request(address_of(settings.socket), head.raw, head.start, now + seconds)


def _reason_for(request: "Request") -> Reason | None:
    kind, name = request.finding()
    if kind == "error":
        return CLAMAV_FAILED.because(f"clamd failed: {name}")
    if kind == "virus":
        return VIRUS.because(f"clamd found {name}")
    if kind == "limit":
        return CLAMAV_LIMIT.because(f"clamd did not scan all of it: {name}")
    return CLAMAV_HEURISTIC.because(f"clamd reports {name}") if kind == "heuristic" else None


def _apply(reason: Reason, context: Context) -> None:
    settings = context.policy[ClamavSettings]
    if reason.code == CLAMAV_HEURISTIC.name:
        context.add(CLAMAV_HEURISTIC, reason.text)
        return
    actions: dict[str, Action] = {
        VIRUS.name: settings.on_virus,
        CLAMAV_LIMIT.name: settings.on_limit,
        CLAMAV_FAILED.name: settings.on_error,
    }
    action = actions[reason.code]
    if reason.code == CLAMAV_FAILED.name:
        context.outages.append(CHECK.name)
    if action == "accept":
        context.remarks.append(reason)
        return
    # A trusted relay would have to send a bounce, with the virus, to a sender that may be forged.
    action = "quarantine" if action == "reject" and context.sender.is_relayed else action
    context.overrule(
        reason, Ruling(action, "virus", _REPLIES[reason.code]), is_certain=reason.code == VIRUS.name
    )
    context.marks_message |= action == "tag"
