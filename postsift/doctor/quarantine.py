"""Checks that the MTA takes what postsift hands over, and that held mail is not piling up."""

from collections.abc import Iterator
from contextlib import nullcontext

from postsift.doctor.diagnosis import Diagnosis
from postsift.doctor.mta import Listener, Wiring
from postsift.doctor.wiring import is_same
from postsift.engine.checks.rules import Rules
from postsift.engine.endpoints import split_host_port
from postsift.engine.quarantine.handover import connect, sources
from postsift.engine.settings.fields import OFF
from postsift.engine.settings.policy import Policy
from postsift.engine.settings.sections import QuarantineSettings
from postsift.engine.store.backlog import UNTOLD_DAYS, backlog_of
from postsift.engine.store.databases import Databases
from postsift.sockets import Address

_NEARLY_FULL = 0.95
_OWN_SERVICE = "docs/quarantine.md shows a service of its own for the hand-over."


def check_hand_over(policy: Policy, wiring: Wiring, daemon: Address) -> Iterator[Diagnosis]:
    """It sends no message."""
    settings = policy[QuarantineSettings]
    smtp, holds = settings.smtp, _holds_mail(policy)
    remedy = "Set quarantine.smtp to one of the MTA's services. Copies and digests wait till then."
    listener = _listener_at(wiring, smtp)
    try:
        # Whatever else has port 25 was not named by the admin.
        if not listener and smtp == QuarantineSettings().smtp:
            raise OSError(f"{wiring.mta} has no service there")
        with connect(policy, "") as server:
            has_dsn = server.has_extn("dsn")
            code, text = server.docmd("MAIL", "FROM:<>") if holds else (250, b"")
            if holds and code == 250:
                code, text = server.docmd("RCPT", f"TO:<{settings.admin}>")
    except OSError as error:
        cause = f"mail cannot be handed over at {smtp}: {error}"
        yield Diagnosis("problem" if holds else "warning", cause, remedy)
        return
    yield Diagnosis("ok", f"{smtp} answers, for released mail, split copies and digests")
    if code // 100 != 2:
        refusal = f"{smtp} refuses mail to {settings.admin}: {code} {text.decode(errors='replace')}"
        yield Diagnosis("warning", refusal, "Set quarantine.admin to a mailbox that is read.")
    if not has_dsn:
        cause = f"{smtp} offers no DSN, so mail is handed over with the null sender"
        yield Diagnosis("warning", cause, _OWN_SERVICE)
    filters = listener.filters if listener else ()
    if holds and (others := [str(f.address) for f in filters if not is_same(f.address, daemon)]):
        source = sources(policy, is_own=False)[0] or "this host"
        cause = f"released mail passes {', '.join(others)} again, coming from {source}"
        yield Diagnosis("warning", cause, f"A DKIM signer must not trust that. {_OWN_SERVICE}")


def check_held_mail(policy: Policy, databases: Databases) -> Iterator[Diagnosis]:
    with databases.site_if_any() or nullcontext() as database:
        if not database or not (found := backlog_of(database)).bytes:
            return
    used, _, stuck, fault, untold = found
    most = policy[QuarantineSettings].megabytes
    size = f"the quarantine takes {used / 1e6:.1f} of {most:g} MB"
    if used > _NEARLY_FULL * most * 1e6 > 0:
        remedy = "Raise quarantine.megabytes. When it is full the MTA holds mail, and tells nobody."
        yield Diagnosis("warning", size, remedy)
    else:
        yield Diagnosis("ok", size)
    if stuck:
        text = f"{stuck} copies wait to be handed over: {fault}"
        yield Diagnosis("warning", text, "`postsift quarantine release ID` tries one at once.")
    if untold:
        text = f"nobody was told of {untold} copies held for over {UNTOLD_DAYS} days"
        yield Diagnosis(
            "warning", text, "`postsift quarantine digest` tells them, or says why not."
        )


def _holds_mail(policy: Policy) -> bool:
    own = [each.thresholds.get("quarantine", OFF) for each in policy.overrides.values()]
    by_rule = any(rule.action == "quarantine" for rule in policy[Rules])
    return by_rule or min([policy.actions.quarantine, *own]) < OFF


def _listener_at(wiring: Wiring, smtp: str) -> Listener | None:
    wanted = Address(None, *split_host_port(smtp, 25))
    places = ((each, Address(None, each.host or "0.0.0.0", each.port)) for each in wiring.listeners)
    return next((each for each, place in places if is_same(place, wanted)), None)
