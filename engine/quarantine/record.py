"""Writes a release into the history."""

import time
from collections.abc import Sequence

from msgspec import structs

from postsift.engine.mail.addresses import canonical_address
from postsift.engine.policy.outcomes import RELEASED
from postsift.engine.settings.policy import Policy
from postsift.engine.store import history
from postsift.engine.store.database import Database
from postsift.engine.store.entries import Details, HistoryEntry, Outcome, Search, first_id_at
from postsift.engine.store.held import Copy, Held
from postsift.engine.store.recording import without_text

_NAMED = 20


def record_release(
    database: Database, policy: Policy, message: Held, copies: Sequence[Copy], answer: str
) -> None:
    """Into the message's own entry. If that has expired, the release gets a new one."""
    own = Search(host=message.host, since=message.entry, until=message.entry + 1)
    found = next(history.pages(database, own), [])
    if not (found or policy.history.days):
        return
    released = list(dict.fromkeys(canonical_address(copy.address) for copy in copies))
    entry = found[0] if found else _new_entry(message, copies[0], released, policy)
    actions = entry.actions | dict.fromkeys(released, "released")
    is_over = entry.action == "quarantine" and "quarantine" not in actions.values()
    action: Outcome = "released" if is_over else entry.action
    names = ", ".join(released[:_NAMED])
    who = ", ".join(sorted({copy.who for copy in copies}))
    when = time.strftime("%Y-%m-%d %H:%M:%S %z")
    reason = RELEASED.because(f"released to {names} by {who} at {when}; the MTA said: {answer}")
    details = structs.replace(
        entry.details,
        reasons=(*entry.details.reasons, reason),
        differing={to: each for to, each in actions.items() if each != action},
    )
    if found:
        history.remove_entries(database, found)
    history.add_entries(database, [entry._replace(action=action, details=details)])


def _new_entry(message: Held, copy: Copy, recipients: list[str], policy: Policy) -> HistoryEntry:
    entry = HistoryEntry(
        first_id_at(time.time()),
        message.host,
        message.queue_id,
        "quarantine",
        "origin",
        copy.score,
        message.client,
        message.sender.lower(),
        message.author,
        tuple(recipients),
        "",
        message.subject,
        Details(copy.reasons, login=message.login),
    )
    return entry if policy.history.keeps_text and not message.login else without_text(entry)
