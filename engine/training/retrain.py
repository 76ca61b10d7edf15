"""Trains again on what people labelled."""

from dataclasses import dataclass
from itertools import islice

from postsift.engine.feedback.lesson import TRAP
from postsift.engine.feedback.resemblance import Quorum, holding_for_site
from postsift.engine.store import corrections, history
from postsift.engine.store.database import Database
from postsift.engine.store.entries import Search
from postsift.engine.training.examples import Example

_HELD_OUT_SHARE = 0.3
RECENT = 2000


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
    latest = {example.extract.identity: example for example in (*kept, *corrected)}
    for example in held_out:
        latest.pop(example.extract.identity, None)
    return Material(list(latest.values()), held_out, len(corrected) > len(kept))


def recently_accepted(database: Database) -> list[Example]:
    """Never learnt from. They only show whether a new model has turned against ordinary mail."""
    newest = history.latest(database, Search(action="accept"), RECENT)
    search = Search(action="accept", since=newest[-1].id if newest else 0)
    entries = (entry for page in history.pages(database, search) for entry in page)
    return [
        Example(entry.text.lesson.extract, False) for entry in islice(entries, RECENT) if entry.text
    ]
