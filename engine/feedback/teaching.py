"""Makes a layer from corrections, with the site's ordinary mail and public good mail as anchors."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from postsift.engine.content.features import BLOCK_STARTS, GRAMS, Buckets, features
from postsift.engine.feedback.anchors import Rows, public_anchors
from postsift.engine.feedback.index import Index, sketch_in
from postsift.engine.feedback.layer import Layer, Table
from postsift.engine.feedback.lesson import TRAP, Correction, Lesson, phrases
from postsift.engine.feedback.reputation import (
    Subject,
    Votes,
    forged_parties,
    party_of,
    reputations,
    tally,
)
from postsift.engine.feedback.resemblance import Quorum, holding_for_site
from postsift.engine.feedback.senders import is_forgery_of
from postsift.engine.feedback.traits import Traits, traits_of
from postsift.engine.feedback.weights import Demand, fit_weights

# Accepted mail below this score, that nobody corrected, is taken for good.
ORDINARY_POINTS = 3.0
# Where corrected spam is pushed to, and the least and the most by which it is pushed.
_GOAL, _PUSH = 10.0, (5.0, 16.0)
_SPAM_CAP, _TRAP_CAP = 12.0, 6.0
# What each kind of good mail may gain, and how hard one such message holds against the spam.
# Ordinary mail holds least, since some of it is spam that nobody has corrected.
_PUBLIC, _ORDINARY, _RESCUED = (0.0, 30.0), (0.5, 6.0), (0.0, 100.0)
# The same for a spam without its words, as good mail may be built just like it.
_BUILD_ALONE = 3.0, 100.0
# Accepted mail that shares this much with corrected spam is more of it, not yet corrected.
_SAME_CAMPAIGN = 0.5
_A_DAY = 86400
_SEVERAL_SENDERS, _HEAD_START = 3, 0.1


class Bounds(NamedTuple):
    """A layer learns from the latest corrections only, so that its size and its fit are bounded."""

    spam: int
    ham: int
    weights: int


OF_A_USER, OF_THE_SITE = Bounds(200, 100, 6_000), Bounds(700, 300, 60_000)
# Of each person's latest, and of all together, when looking for agreement.
_VOTES_A_PERSON, VOTES = 200, 3_000
TRAP_LESSONS = 200


class Syllabus(NamedTuple):
    """What one layer is made from."""

    taught: list[Correction]
    votes: Votes
    # Of the newest correction that has a say.
    time: float
    bounds: Bounds


class Accepted(NamedTuple):
    time: float
    lesson: Lesson


def syllabus_of_user(latest_first: list[Correction]) -> Syllabus:
    taught = _latest(latest_first[::-1], OF_A_USER)
    return Syllabus(taught, tally(taught), _newest(taught), OF_A_USER)


def syllabus_of_site(
    by_admin: list[Correction],
    by_users: list[Correction],
    trapped: list[Correction],
    quorum: Quorum,
) -> Syllabus:
    """Each list has the latest first. Traps teach the weights, but have no say in reputation."""
    by_person: Counter[str] = Counter()
    heard = []
    for each in by_users:
        by_person[person := quorum.person(each)] += 1
        heard += [each] * (by_person[person] <= _VOTES_A_PERSON)
    voting = by_admin[:VOTES] + (heard[:VOTES] if len(by_person) >= quorum.people else [])
    taught = _latest(holding_for_site(voting, quorum), OF_THE_SITE)
    judged = {each.digest for each in taught}
    taught += [each for each in reversed(trapped) if each.digest not in judged]
    return Syllabus(taught, tally(voting, quorum), _newest(taught or voting), OF_THE_SITE)


def layer_from(
    syllabus: Syllabus, lessons: Mapping[tuple[str, str], Lesson], accepted: Iterable[Accepted]
) -> Layer:
    """`lessons` are by digest and user. `accepted` is the site's ordinary mail."""
    pairs = [
        (c, lessons[c.digest, c.user]) for c in syllabus.taught if (c.digest, c.user) in lessons
    ]
    spam = [(correction, lesson) for correction, lesson in pairs if correction.is_spam]
    ordinary, imitated = _unlike_spam(accepted, [correction for correction, _ in spam])
    repute = reputations(syllabus.votes, (lesson for lesson, _ in ordinary))
    repute |= {str(Subject("forged", each)): 1.0 for each in forged_parties(spam) | imitated}
    if not spam:
        return Layer(Table.of_names({}), Table.of_names(repute))
    rows = _rows(lesson for _, lesson in spam)
    parties = [party_of(lesson.author) for _, lesson in spam]
    before = np.array([sketch_in(correction).points for correction, _ in spam], np.float32)
    is_trapped = np.array([correction.user == TRAP for correction, _ in spam])
    # One sender's phrases may be anyone's. A trap has only the layer to act through.
    trust = np.where(is_trapped, 1, min(len(set(parties)) / _SEVERAL_SENDERS + _HEAD_START, 1))
    pushes = (np.clip(_GOAL - before, *_PUSH) * trust).astype(np.float32)
    caps = np.where(is_trapped, _TRAP_CAP, _SPAM_CAP).astype(np.float32)
    weights = fit_weights(
        Demand(rows, pushes, caps),
        [
            Demand(public_anchors(), *_PUBLIC),
            Demand(_without_words(rows), *_BUILD_ALONE),
            Demand(Rows.of([traits for _, traits in ordinary]), *_ORDINARY),
            Demand(_rows(lesson for c, lesson in pairs if not c.is_spam), *_RESCUED),
        ],
        _telling_traits(rows, parties, syllabus.bounds.weights),
    )
    return Layer(weights, Table.of_names(repute))


def _telling_traits(spam: Rows, parties: list[str], most: int) -> Buckets:
    """Only traits of the spam can count, so mail that shares none of them stays as it is.

    Its build counts once several senders share it. One sender's is that of any mail program.
    """
    keys, places = np.unique(spam.buckets, return_inverse=True)
    senders = np.unique(parties, return_inverse=True)[1].repeat(spam.lengths)
    is_text = spam.buckets < BLOCK_STARTS[GRAMS]
    pairs = np.unique(places[~is_text] * len(parties) + senders[~is_text])
    is_shared = np.bincount(pairs // len(parties), minlength=len(keys)) >= _SEVERAL_SENDERS
    strengths = np.bincount(places, spam.values) * (is_shared | (keys < BLOCK_STARTS[GRAMS]))
    strongest = np.argsort(-strengths, kind="stable")[: min(most, np.count_nonzero(strengths))]
    return np.sort(keys[strongest])


def _without_words(rows: Rows) -> Rows:
    return rows._replace(values=rows.values * (rows.buckets >= BLOCK_STARTS[GRAMS]))


def _latest(oldest_first: list[Correction], bounds: Bounds) -> list[Correction]:
    spam = [each for each in oldest_first if each.is_spam]
    ham = [each for each in oldest_first if not each.is_spam]
    return spam[-bounds.spam :] + ham[-bounds.ham :]


def _newest(corrections: list[Correction]) -> float:
    return max((each.time for each in corrections), default=0.0)


def _rows(lessons: Iterable[Lesson]) -> Rows:
    return Rows.of([traits_of(lesson, features(lesson.extract)) for lesson in lessons])


def _unlike_spam(
    accepted: Iterable[Accepted], spam: list[Correction]
) -> tuple[list[tuple[Lesson, Traits]], set[str]]:
    """The accepted mail that is not more of the spam, and the senders whom the spam copies."""
    index, kept, imitated = Index(spam), [], set()
    digests = {each.digest for each in spam}
    for time, lesson in accepted:
        if lesson.digest in digests:
            continue
        found = features(lesson.extract)
        hashes = phrases(lesson.extract, found)
        overlaps = index.overlapping(hashes, len(hashes))
        campaign = [each for each, share in overlaps if share >= _SAME_CAMPAIGN]
        copies = [c for c in campaign if is_forgery_of(lesson, c, is_vouched_for=c.user == TRAP)]
        if copies:
            imitated.add(party_of(lesson.author))
        # Anyone can sign a trap up for a newsletter, so mail that users got earlier stays good.
        if all(c in copies or (c.user == TRAP and time < c.time - _A_DAY) for c in campaign):
            kept.append((lesson, traits_of(lesson, found)))
    return kept, imitated
