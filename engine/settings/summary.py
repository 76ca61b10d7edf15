"""The `[summary]` section: the weekly mail to the admin."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from postsift.engine.clock import WEEKDAYS
from postsift.engine.settings import values
from postsift.engine.settings.fields import section, setting

_PART = values.MAILBOX_PART


@section("summary")
@dataclass(frozen=True)
class SummarySettings:
    """The [weekly summary](monitoring.md#the-weekly-summary)."""

    to: str = setting(
        "",
        values.text("an address or a local name", rf"|{_PART}(@{_PART})?"),
        "Who gets it. Empty sends none.",
    )
    day: str = setting("monday", values.choice(*WEEKDAYS), "On which day it goes.")
    hour: int = setting(7, values.whole_number(0, 23), "At which hour, in local time.")

    def first_after(self, moment: datetime) -> datetime:
        due = moment.replace(hour=self.hour, minute=0, second=0, microsecond=0)
        due += timedelta((WEEKDAYS.index(self.day) - moment.weekday()) % 7)
        return due if due > moment else due + timedelta(7)
