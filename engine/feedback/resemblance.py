"""Which corrections a message resembles, and whose corrections hold for whom."""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from postsift.engine.feedback.index import (
    NEAR_DUPLICATE,
    TELLING,
    Index,
    Overlap,
    in_order_of_weight,
    sketch_in,
)
from postsift.engine.feedback.lesson import Correction, Lesson, Sketch
from postsift.engine.origin.lists import without_tag

# Each pair is where something starts to count, and where it counts in full.
_MANY_PHRASES = 0.1, NEAR_DUPLICATE
_NEAR_MISS = -10.0, 0.0


class Resemblance(NamedTuple):
    correction: Correction
    # From 0 for unrelated mail to 1.
    strength: float
    is_duplicate: bool
    is_same_message: bool = False
    # The same From address, and for spam also its links.
    is_by_sender: bool = True


class Quorum(NamedTuple):
    """How many people must agree, and how to tell that two corrections are by one person."""

    people: int
    delimiters: str = "+"
    # Gives the mailbox behind an alias.
    owner: Callable[[str], str] = str

    def person(self, correction: Correction) -> str:
        """The mailbox name alone, since one person often has it at several domains."""
        name = correction.voter or self.owner(correction.user)
        return without_tag(name.partition("@")[0], self.delimiters)


def resembling(
    same: Iterable[Correction], overlaps: Iterable[Overlap], message: Lesson | Sketch
) -> list[Resemblance]:
    return [*(Resemblance(each, 1.0, True, True) for each in same), *_alike(overlaps, message)]


def in_force(
    alike: list[Resemblance], user_names: Collection[str], quorum: Quorum
) -> list[Resemblance]:
    """What holds for this user: their own corrections, the admin's, and those that others share."""
    found = [
        each for each in alike if not each.correction.user or each.correction.user in user_names
    ]
    for label in (True, False):
        by_person: dict[str, Resemblance] = {}
        for each in sorted(alike, key=lambda each: (each.is_duplicate, each.strength)):
            if each.correction.user and each.correction.is_spam == label:
                by_person[quorum.person(each.correction)] = each
        agreed = sorted(by_person.values(), key=lambda each: (each.is_duplicate, each.strength))
        # The least alike of the best few: each of them resembles the message at least that much.
        found += agreed[-quorum.people :][:1] if len(agreed) >= quorum.people else []
    return found


def decisive(holding: list[Resemblance], user_names: Collection[str]) -> Correction | None:
    def rank(each: Resemblance) -> tuple[bool, bool, bool, bool, float]:
        correction = each.correction
        is_own = correction.user in user_names
        # Of a rescued receipt and its junked copy, the one that fits the sender holds.
        return is_own, not correction.user, each.is_same_message, each.is_by_sender, correction.time

    duplicates = [each for each in holding if each.is_duplicate]
    return max(duplicates, key=rank).correction if duplicates else None


def holding_for_site(corrections: list[Correction], quorum: Quorum) -> list[Correction]:
    """The admin's, and those that a quorum made of near-duplicates. One for each message."""
    holding = {each.digest: each for each in corrections if not each.user}
    people = {quorum.person(each) for each in corrections if each.user}
    if len(people) >= quorum.people:
        index = Index(in_order_of_weight(corrections))
        distinct = {(c.digest, c.is_spam): c for c in corrections if c.digest not in holding}
        for each in distinct.values():
            sketch = sketch_in(each)
            sample = np.frombuffer(sketch.sample, "<u4")
            overlaps = index.overlapping(sample, sketch.phrases)
            alike = resembling(index.of_message(each.digest), overlaps, sketch)
            ruling = decisive(in_force(alike, (), quorum), ())
            if ruling and ruling.user and ruling.is_spam == each.is_spam:
                holding[each.digest] = each
    return sorted(holding.values(), key=lambda each: (each.time, each.digest))


def _alike(overlaps: Iterable[Overlap], message: Lesson | Sketch) -> Iterator[Resemblance]:
    for correction, share in overlaps:
        sketch = sketch_in(correction)
        same_author = sketch.author == message.author
        # A rescued receipt must not clear its phishing copy.
        if not (correction.is_spam or (same_author and set(message.reach) <= set(sketch.reach))):
            continue
        if sketch.phrases < TELLING and not same_author:
            continue
        strength = _ramp(share, *_MANY_PHRASES)
        if correction.is_spam:
            # Real misses lie near the threshold. Mail far below it is more often junked by
            # mistake, and shares its signatures and footers with much good mail.
            strength *= 0.25 + 0.75 * _ramp(sketch.points, *_NEAR_MISS)
        fits = not correction.is_spam or (same_author and set(sketch.reach) <= set(message.reach))
        yield Resemblance(correction, strength, share >= NEAR_DUPLICATE, is_by_sender=fits)


def _ramp(value: float, low: float, high: float) -> float:
    return min(max((value - low) / (high - low), 0.0), 1.0)
