"""The site at a glance."""

from typing import Annotated

from postsift.engine.site.statistics import Overview, Period
from postsift.web.console import Checkup
from postsift.web.operation import Asked, Visit, about, operation


class Over(Asked):
    period: Annotated[Period, about("How far back to look.")] = "7d"


@operation("GET", "/overview")
def overview(visit: Visit, asked: Over) -> Overview:
    """Mail over time by action, top senders, recipients and reasons, and each domain's share."""
    return visit.site.statistics.overview(asked.period)


@operation("GET", "/doctor")
def doctor(visit: Visit, asked: Asked) -> Checkup:
    """What `postsift doctor` says on the console's host, at most half a minute ago."""
    return visit.doctor.checkup()
