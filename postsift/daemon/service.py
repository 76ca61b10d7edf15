"""What a worker does around each scan: the deadline, the log line and the counts."""

import logging
import math
import time
from collections.abc import Callable
from zlib import crc32

from postsift.daemon.jobs import LocalJobs
from postsift.daemon.log import Journal
from postsift.daemon.reloader import Reloader
from postsift.daemon.status import SILENCE, DaemonStatus, ProcessStatus
from postsift.engine.clock import Clock
from postsift.engine.mail.addresses import bare_address
from postsift.engine.mail.headers import Raw
from postsift.engine.mail.message import read_head
from postsift.engine.policy.outcomes import failure
from postsift.engine.scan import scan, screen
from postsift.engine.settings.policy import Policy
from postsift.engine.store.recording import entry_of, message_id_of
from postsift.engine.verdict import Envelope, Verdict
from postsift.milter.client import TRIAL_QUEUE_ID
from postsift.milter.session import Arrival

# The end of a message, because a relay may add headers before it tries again.
_FINGERPRINTED = 8192
_LOGGED_RECIPIENTS = 10
log = logging.getLogger(__name__)


class Service:
    def __init__(
        self,
        reloader: Reloader,
        status: DaemonStatus,
        own_status: ProcessStatus,
        jobs: LocalJobs,
        journal: Journal,
        while_waiting: Callable[[], None],
    ) -> None:
        self.reloader = reloader
        # The connections that are in the middle of a message.
        self.in_flight: set[object] = set()
        self._status = status
        self._own_status = own_status
        self._jobs = jobs
        self._journal = journal
        self._while_waiting = while_waiting
        self._deadlines: dict[object, float] = {}

    @property
    def policy(self) -> Policy:
        return self.reloader.policy

    @property
    def is_stuck(self) -> bool:
        """Whether a scan is well past its deadline, and so has not come to look at the clock."""
        return min(list(self._deadlines.values()), default=math.inf) + SILENCE < time.monotonic()

    def judge(
        self,
        envelope: Envelope,
        raw: Raw,
        policy: Policy,
        queue_id: str,
        arrival: Callable[[], Arrival] | None = None,
    ) -> Verdict:
        """`arrival` comes from a caller that can leave the message to us, to be held or split."""
        started = time.monotonic()
        fingerprint = crc32(raw[-_FINGERPRINTED:]) << 20 | len(raw) % (1 << 20) | 1 << 52
        if self._status.is_fatal(fingerprint):
            verdict = failure("two workers died while scanning this message", envelope, policy)
        else:
            clock = Clock(started + policy.actions.deadline, self._while_waiting)
            cell = self._own_status.begin_scan(fingerprint)
            self._deadlines[scan_id := object()] = clock.deadline
            verdict = scan(
                envelope,
                raw,
                policy,
                self.reloader.model,
                self.reloader.feedback,
                clock,
                self._jobs.counters,
                reads_all=policy.history.keeps_text,
            )
            del self._deadlines[scan_id]
            self._own_status.end_scan(cell)
        if arrival and verdict.is_for_keeping:
            self._while_waiting()
            kept = self._jobs.held.keeper.keep(envelope, raw, verdict, policy, queue_id, arrival())
            seconds = time.monotonic() - started
            if not kept.is_in_history:
                self._own_status.count_unkept()
            self._report(envelope, kept.for_log, queue_id, seconds, kept.is_in_history)
            return kept.for_mta
        self._report(envelope, verdict, queue_id, time.monotonic() - started)
        return verdict

    def has_pass(self, token: str, recipient: str) -> bool:
        self._while_waiting()
        return self._jobs.held.keeper.covers(token, recipient)

    def admit(self, token: str, envelope: Envelope, raw: Raw, queue_id: str) -> Verdict | None:
        """It was counted when it first came, and so is only logged."""
        self._while_waiting()
        if verdict := self._jobs.held.keeper.admit(token, envelope, raw, self.policy):
            self._log(envelope, verdict._replace(head=read_head(raw)), queue_id, 0)
        return verdict

    def screen(self, envelope: Envelope, queue_id: str) -> Verdict | None:
        verdict = screen(
            envelope, self.policy, self.reloader.model, self.reloader.feedback, self._jobs.counters
        )
        if verdict:
            self._report(envelope, verdict, queue_id, 0)
        return verdict

    def _report(
        self,
        envelope: Envelope,
        verdict: Verdict,
        queue_id: str,
        seconds: float,
        is_in_history: bool = False,
    ) -> None:
        self._own_status.count(verdict.action, verdict.stage, seconds, len(verdict.faults))
        try:
            if envelope.login:
                self._jobs.accounts.notice(envelope, verdict)
            if envelope.client_ip or queue_id != TRIAL_QUEUE_ID:
                contacts = self.reloader.feedback.contacts
                if not is_in_history:
                    entry = entry_of(envelope, verdict, queue_id, self.policy, contacts)
                    self._jobs.history.add(entry)
                self._jobs.traps.notice(verdict)
        except Exception:
            log.exception("a verdict is missing from the history")
            self._own_status.count_dropped(1)
        self._log(envelope, verdict, queue_id, seconds)

    def _log(self, envelope: Envelope, verdict: Verdict, queue_id: str, seconds: float) -> None:
        details = [r.text for r in verdict.reasons if r.code != "CONTENT" and not r.points]
        recipients = envelope.recipients
        self._journal.record(
            queue_id=queue_id or "NOQUEUE",
            action=verdict.action,
            score=round(verdict.score, 2),
            stage=verdict.stage,
            time_ms=round(seconds * 1000, 2),
            client=envelope.client_ip,
            **({"login": envelope.login} if envelope.login else {}),
            sender=envelope.sender or "",
            to=",".join(map(bare_address, recipients[:_LOGGED_RECIPIENTS])),
            **({"recipients": len(recipients)} if len(recipients) > 1 else {}),
            message_id=message_id_of(verdict.head).strip("<>") if verdict.head else "",
            reasons=",".join([reason.code for reason in verdict.reasons]),
            **({"detail": "; ".join(details)} if details else {}),
        )
