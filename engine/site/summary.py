"""The last seven days in a page of plain text, which the admin can get by mail."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from postsift.engine.quarantine.digests import claim, free_again
from postsift.engine.quarantine.handover import send_notice
from postsift.engine.settings.policy import Policy
from postsift.engine.settings.sections import QuarantineSettings
from postsift.engine.settings.summary import SummarySettings
from postsift.engine.site import Site
from postsift.engine.site.statistics import Overview, Share, Statistics
from postsift.engine.store import accounts, backlog
from postsift.engine.store.entries import Outcome

# In place of a digest's recipient. No address has a line end.
_CLAIM = "\nsummary"
_DAYS = 7
_WORDS: dict[Outcome, str] = {
    "accept": "accepted",
    "released": "held, and released",
    "tag": "tagged",
    "quarantine": "held",
    "tempfail": "deferred",
    "reject": "refused",
    "discard": "discarded",
}


@dataclass(frozen=True)
class Summary:
    site: Site
    policy: Policy

    def compose(self) -> tuple[str, str]:
        """The subject and the text."""
        week = Statistics(self.site, ends_now=True).overview("7d")
        spam = sum(week.counts[action] for action in ("tag", "quarantine", "reject", "discard"))
        subject = f"postsift this week: {week.total:,} judged, {spam:,} spam"
        return subject, "\n".join(self._lines(week)) + "\n"

    def send(self, to: str) -> None:
        subject, text = self.compose()
        with self.site.databases.site() as database:
            send_notice(database, self.policy, to, subject, text)

    def send_if_due(self) -> bool:
        """Only one of all hosts sends it. The first is due at once."""
        settings = self.policy[SummarySettings]
        with self.site.databases.site() as database:
            if not (settings.to and claim(database, _CLAIM)):
                return False
            try:
                self.send(settings.to)
            except Exception:
                free_again(database, _CLAIM, 0)
                raise
            # A day on, or a host in another time zone would find its own hour still to come.
            due = settings.first_after(datetime.now() + timedelta(1))
            free_again(database, _CLAIM, due.timestamp())
        return True

    def _lines(self, week: Overview) -> Iterator[str]:
        policy, start, end = self.policy, week.intervals[0].start, datetime.now().astimezone()
        yield f"From {start:%a %Y-%m-%d %H:%M} to {end:%a %Y-%m-%d %H:%M %Z}"
        if policy.history.days < _DAYS:
            yield f"The history keeps only {policy.history.days:g} days, so mail is missing here."
        if policy.actions.observe:
            yield "postsift only observes: no mail was changed, held or refused."
        yield f"\n{week.total:9,}  judged"
        yield from (f"{n:9,}  {_WORDS[action]}" for action, n in week.counts.items() if n)
        yield f"\nCorrections: {week.called_spam:,} to spam, {week.called_ham:,} to good mail"
        yield f"Model: {self.site.state.current_name()}"
        with self.site.databases.site() as database:
            held, alerts = backlog.backlog_of(database), accounts.latest_alerts(database)
        size = f"{held.bytes / 1e6:.1f} of {policy[QuarantineSettings].megabytes:g} MB"
        yield f"Quarantine: {held.copies['held']:,} held, {size}"
        if held.stuck or held.untold:
            yield f"  {held.stuck:,} stuck and {held.untold:,} untold: run postsift doctor"
        since = time.time() - _DAYS * 86400
        for login in sorted({alert.login for alert in alerts if alert.time > since}):
            yield f"Outbound alert for the login {_shown(login)}"
        yield from _table("Busiest senders", week.senders)
        yield from _table("Busiest recipients", week.recipients)
        yield from _table("Commonest reasons", week.reasons)
        if week.sampled:
            yield f"\nThe tables are estimated from {week.sampled:,} messages."
        yield "\nFor each day: postsift history --summary --since 1w"


def _table(title: str, shares: list[Share]) -> Iterator[str]:
    if shares:
        yield f"\n{title}\n messages  flagged"
        yield from (f"{each.messages:9,}{each.flagged:9,}  {_shown(each.name)}" for each in shares)


def _shown(text: str) -> str:
    """A sender chooses it."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[:80])
