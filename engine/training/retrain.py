"""Trains again on what people labelled, and judges whether the result may go live."""

from dataclasses import dataclass
from itertools import islice

import numpy as np

from postsift.engine.content.extract import Extract
from postsift.engine.content.features import features
from postsift.engine.content.model import TAG_POINTS, Model
from postsift.engine.feedback.lesson import TRAP
from postsift.engine.feedback.resemblance import Quorum, holding_for_site
from postsift.engine.store import corrections, history
from postsift.engine.store.database import Database
from postsift.engine.store.entries import Search
from postsift.engine.training.examples import Example

# A good message that is flagged costs as much as this many spams that are missed.
_HAM_COST = 5
_HELD_OUT_SHARE = 0.3
_RECENT = 2000
# Of the mail that was accepted and never corrected, a new model may flag this much more.
_NEWLY_FLAGGED = 0.01


@dataclass(frozen=True)
class Material:
    training: list[Example]
    held_out: list[Example]
    is_mostly_corrections: bool


def site_corrections(database: Database, quorum: Quorum) -> list[Example]:
    """The corrections that hold for the whole site: the admin's, and those that users agree on."""
    known = {(c.digest, c.user): (c, lesson) for c, lesson in corrections.lessons(database)}
    by_people = [correction for correction, _ in known.values() if correction.user != TRAP]
    return [
        Example(
            known[each.digest, each.user][1].extract,
            bool(each.is_spam),
            each.time,
            f"correction {each.digest[:8]}",
        )
        for each in holding_for_site(by_people, quorum)
    ]


def gather(kept: list[Example], corrected: list[Example], trained_at: float) -> Material:
    """Holds out the latest of the corrections that the current model cannot have learnt from."""
    new = [example for example in corrected if (example.date or 0) > trained_at]
    held_out = new[len(new) - int(_HELD_OUT_SHARE * len(new)) :]
    # A correction overrules the label that a training set gave to the same message.
    latest = {_identity(example.extract): example for example in (*kept, *corrected)}
    for example in held_out:
        latest.pop(_identity(example.extract), None)
    return Material(list(latest.values()), held_out, len(corrected) > len(kept))


def objection(candidate: Model, current: Model, material: Material, accepted: list[Extract]) -> str:
    """Why the candidate must not go live; empty if it may."""
    recent = sorted(material.training, key=lambda example: example.date or 0)[-_RECENT:]
    for name, examples in (("held-out recent mail", material.held_out), ("earlier mail", recent)):
        new, old = (_cost(model, examples) for model in (candidate, current))
        # Both have learnt the earlier mail, and there one message in 100 may fall either way.
        if new > old + (len(examples) // 100 if examples is recent else 0):
            return f"it is worse on {name}: its mistakes cost {new}, the current model's {old}"
    labelled = {_identity(example.extract) for example in (*material.training, *material.held_out)}
    unchallenged = [extract for extract in accepted if _identity(extract) not in labelled]
    new, old = (int(_flags(model, unchallenged).sum()) for model in (candidate, current))
    if new - old > max(_NEWLY_FLAGGED * len(unchallenged), 1):
        return f"it would flag {new - old} more of {len(unchallenged)} recently accepted messages"
    return ""


def recently_accepted(database: Database) -> list[Extract]:
    """Never learnt from. They only show whether a new model has turned against ordinary mail."""
    newest = history.latest(database, Search(action="accept"), _RECENT)
    search = Search(action="accept", since=newest[-1].id if newest else 0)
    entries = (entry for page in history.pages(database, search) for entry in page)
    return [entry.text.lesson.extract for entry in islice(entries, _RECENT) if entry.text]


def _identity(extract: Extract) -> tuple[str, str, str]:
    return extract.subject, extract.text, extract.headers


def _flags(model: Model, extracts: list[Extract]) -> np.ndarray:
    return np.array([model.score(features(each)).points >= TAG_POINTS for each in extracts], bool)


def _cost(model: Model, examples: list[Example]) -> int:
    flags = _flags(model, [example.extract for example in examples])
    is_spam = np.array([example.is_spam for example in examples], bool)
    return int(_HAM_COST * (flags & ~is_spam).sum() + (~flags & is_spam).sum())
