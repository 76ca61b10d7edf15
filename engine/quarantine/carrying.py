"""Carries released and split copies to the MTA, until it has taken them or refused them for good.

A host hands over one message at a time, under a lock that ends with its process. So a copy that
names this host as its carrier, while the lock is free, was left by a process that died, and is
taken again at once. Another host waits until the carrier's time has run out.
"""

import logging
import time
from collections.abc import Callable

from sqlalchemy import ColumnElement, and_, func, or_, select

from postsift.engine.errors import StoreError
from postsift.engine.files import locked_folder, make_folder
from postsift.engine.quarantine import passes
from postsift.engine.quarantine.handover import Answer, hand_over
from postsift.engine.quarantine.record import record_release
from postsift.engine.settings.policy import Policy
from postsift.engine.state import StateFolder
from postsift.engine.store import held
from postsift.engine.store.database import Database
from postsift.engine.store.held import ON_THE_WAY, Copy, Held, HeldSearch
from postsift.engine.store.tables import held_copies

_LONGEST_PAUSE = 600.0
# How long a full disk is waited out, once the MTA has a copy and that must be written down.
_RECORD_SECONDS = 600.0
# A signer would have signed their mail, had it not been held.
_THIS_HOST = ("127.0.0.1", "::1")
_IS_ON_THE_WAY = held_copies.c.state.in_(ON_THE_WAY)
log = logging.getLogger(__name__)


class Carrier:
    def __init__(self, database: Database, policy: Policy, state: StateFolder) -> None:
        self._database = database
        self._policy = policy
        self._lock = state.folder / "hand-over"
        self._name = f"{policy.host}:{state.folder.resolve()}"

    def carry_due(self, must_stop: Callable[[], bool]) -> float | None:
        """Returns the seconds until more is due, or None if nothing is on its way."""
        ids = select(held_copies.c.id).where(self._is_due()).order_by(held_copies.c.due).limit(500)
        for name in dict.fromkeys(row.id for row in self._database.rows(ids)):
            if must_stop():
                break
            answers = self.carry(name, must_stop).values()
            if failed := [answer for answer in answers if not answer.is_taken]:
                fate = "is held" if failed[0].is_final else "will be tried again"
                log.warning("a copy of %s was not handed over, and %s: %s", name, fate, failed[0])
        due = self._database.value(select(func.min(held_copies.c.due)).where(_IS_ON_THE_WAY))
        return None if due is None else max(due - time.time(), 0.01)

    def carry(self, name: str, must_stop: Callable[[], bool] = lambda: False) -> dict[str, Answer]:
        """Hands over the message's copies that are due."""
        if not self._lock.exists():
            make_folder(self._lock)
        answers: dict[str, Answer] = {}
        with locked_folder(self._lock):
            # The wait may have used up a worker's last seconds, and its exit would double a copy.
            message = None if must_stop() else self._take(name)
            if not message or not (data := held.data_of(self._database, name)):
                return {}
            for state, head in (("releasing", data.head), ("tagging", data.tagged_head)):
                if copies := [copy for copy in message.copies if copy.state == state]:
                    answers |= hand_over(
                        self._database,
                        self._policy,
                        message.sender,
                        [copy.address for copy in copies],
                        head + data.body,
                        is_own=bool(message.login) or message.client in _THIS_HOST,
                        is_utf8=message.is_utf8,
                    )
                    self._record_at_all_costs(message, copies, answers)
        return answers

    def _is_due(self) -> ColumnElement[bool]:
        is_ours = held_copies.c.carrier == self._name
        return and_(_IS_ON_THE_WAY, or_(held_copies.c.due <= time.time(), is_ours))

    def _take(self, name: str) -> Held | None:
        database, until = self._database, time.time() + passes.LIFETIME
        with database.transaction():
            held.count_bytes(database, 0)
            due = select(held_copies.c.address).where(held_copies.c.id == name, self._is_due())
            addresses = {row.address for row in database.rows(due)}
            if not held.change(
                database, name, addresses, ON_THE_WAY, due=until, carrier=self._name
            ):
                return None
            (message,) = held.find(database, HeldSearch(name=name), 1)
        return message._replace(copies=tuple(c for c in message.copies if c.address in addresses))

    def _record_at_all_costs(
        self, message: Held, copies: list[Copy], answers: dict[str, Answer]
    ) -> None:
        patience = time.monotonic() + _RECORD_SECONDS
        while True:
            try:
                with self._database.transaction():
                    return self._record(message, copies, answers)
            except StoreError:
                is_taken = any(answers[copy.address].is_taken for copy in copies)
                if not is_taken or time.monotonic() > patience:
                    raise
                time.sleep(0.25)

    def _record(self, message: Held, copies: list[Copy], answers: dict[str, Answer]) -> None:
        database, name = self._database, message.id
        taken = [copy for copy in copies if answers[copy.address].is_taken]
        addresses = [copy.address for copy in taken]
        if taken and taken[0].state == "tagging":
            held.remove_copies(database, name, addresses)
        elif taken:
            # Also if somebody deleted it meanwhile: it has gone out.
            done = {"state": "released", "carrier": "", "fault": ""}
            held.change(database, name, set(addresses), held.ANY_STATE, **done)
            record_release(database, self._policy, message, taken, answers[addresses[0]].text)
        for answer in {answers[copy.address] for copy in copies if copy not in taken}:
            failed = {copy.address for copy in copies if answers[copy.address] == answer}
            tries = max(copy.tries for copy in copies) + 1
            # Somebody must hear that it is back, before it can expire.
            then: dict[str, object] = (
                {"state": "held", "told": 0.0, "tries": 0}
                if answer.is_final
                else {"tries": tries, "due": time.time() + min(2 ** min(tries, 20), _LONGEST_PAUSE)}
            )
            held.change(database, name, failed, ON_THE_WAY, carrier="", fault=str(answer), **then)
