"""The audit log, and undoing what stands in it."""

import math
from datetime import datetime
from typing import Annotated

import msgspec

from postsift.engine.site.deeds import Done
from postsift.web.operation import Asked, Visit, about, operation
from postsift.web.operations.learning import Older
from postsift.web.operations.messages import moment


class Deed(msgspec.Struct):
    id: str
    time: datetime
    who: str
    client: str
    kind: str
    text: str
    can_be_undone: bool


class Log(msgspec.Struct):
    deeds: list[Deed]
    next: float | None


class Browsing(Older):
    text: Annotated[str, about("Any part of who did it, from where, or what.", max_length=320)] = ""


class Undoing(Asked):
    id: Annotated[str, about("The `undo` of an answer, or the id of a deed in the audit log.")]


@operation("GET", "/audit")
def audit(visit: Visit, asked: Browsing) -> Log:
    """Who did what, the newest first."""
    found = visit.deeds.logged(asked.text.strip(), asked.before or math.inf, asked.limit + 1)
    shown = [
        Deed(r.id, moment(r.time), r.who, r.client, r.kind, r.text, r.can_be_undone)
        for r in found[: asked.limit]
    ]
    return Log(shown, found[-2].time if len(found) > asked.limit else None)


@operation("POST", "/undo")
def undo(visit: Visit, asked: Undoing) -> Done:
    """Takes a deed back, within a day."""
    return visit.deeds.undo(asked.id)
