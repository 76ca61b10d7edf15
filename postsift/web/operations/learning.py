"""Corrections and models."""

import math
from datetime import datetime
from typing import Annotated, Literal

import msgspec

from postsift.engine.site.deeds import Done
from postsift.engine.site.model_figures import Figures, figures_of
from postsift.engine.state import time_of
from postsift.web.operation import Asked, Visit, about, operation
from postsift.web.operations.messages import Limit, moment


class Correction(msgspec.Struct, rename={"author": "from"}):
    """`user` is empty for the site, and TRAP for a spam trap."""

    digest: str
    time: datetime
    label: Literal["spam", "ham"]
    user: str
    author: str
    subject: str


class Corrections(msgspec.Struct):
    corrections: list[Correction]
    next: float | None


class Model(msgspec.Struct):
    """`ham` and `spam` count what it has learnt from. They are null if it cannot be read."""

    name: str
    is_current: bool
    trained: datetime | None
    ham: int | None
    spam: int | None
    figures: Figures | None


class Models(msgspec.Struct):
    models: list[Model]
    can_roll_back: bool


class Older(Asked):
    before: Annotated[float | None, about("The `next` of the page before.")] = None
    limit: Limit = 50


class Forgetting(Asked):
    digest: Annotated[str, about("The correction's digest.")]
    user: Annotated[str, about("Whose correction it is. Empty for the site's.")] = ""


class Named(Asked):
    name: Annotated[str, about("The model's name.")]


@operation("GET", "/corrections")
def corrections(visit: Visit, asked: Older) -> Corrections:
    """The corrections in force, the newest first."""
    found = visit.site.learning.made_before(asked.before or math.inf, asked.limit + 1)
    shown = [
        Correction(
            each.digest,
            moment(each.time),
            "spam" if each.is_spam else "ham",
            each.user,
            lesson.author,
            lesson.extract.subject,
        )
        for each, lesson in found[: asked.limit]
    ]
    return Corrections(shown, found[-2][0].time if len(found) > asked.limit else None)


@operation("POST", "/corrections/forget")
def forget(visit: Visit, asked: Forgetting) -> Done:
    """Takes a correction back. That cannot be undone."""
    return visit.deeds.forget(asked.digest, asked.user)


@operation("GET", "/models")
def models(visit: Visit, asked: Asked) -> Models:
    """The models, the newest first, with their figures."""
    current, manifests = visit.site.models.listed()
    figures = figures_of(visit.site, list(manifests))
    found = [
        Model(
            name,
            name == current,
            moment(time_of(name)) if time_of(name) else None,
            manifest.ham if manifest else None,
            manifest.spam if manifest else None,
            figures[name],
        )
        for name, manifest in sorted(manifests.items(), key=lambda pair: -time_of(pair[0]))
    ]
    return Models(found, visit.site.models.can_roll_back())


@operation("POST", "/models/use")
def use_model(visit: Visit, asked: Named) -> Done:
    """Makes a model current, on every host."""
    return visit.deeds.use_model(asked.name)


@operation("POST", "/models/rollback")
def roll_back(visit: Visit, asked: Asked) -> Done:
    """Goes back to the model that was in use before."""
    return visit.deeds.roll_back_model()
