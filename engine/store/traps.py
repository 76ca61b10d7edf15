"""Stores what spam traps caught as corrections, within bounds that a flood cannot pass."""

import time
from collections import Counter
from collections.abc import Sequence

from postsift.engine.content.model import Model
from postsift.engine.feedback.index import sketch_in
from postsift.engine.feedback.lesson import TRAP, Lesson
from postsift.engine.feedback.reputation import party_of
from postsift.engine.feedback.teaching import TRAP_LESSONS
from postsift.engine.store import corrections
from postsift.engine.store.database import Database

A_DAY, A_SENDER_A_DAY = 50, 3


def learn_from_traps(database: Database, caught: Sequence[Lesson], model: Model) -> None:
    with database.transaction():
        known = corrections.latest(database, TRAP, TRAP_LESSONS + A_DAY)
        today = [each for each in known if each.time > time.time() - 86400]
        by_sender = Counter(party_of(sketch_in(each).author) for each in today)
        taken = []
        for lesson in caught:
            if by_sender.total() < A_DAY and by_sender[party_of(lesson.author)] < A_SENDER_A_DAY:
                by_sender[party_of(lesson.author)] += 1
                taken.append(lesson)
        if taken:
            oldest = corrections.lessons_of(database, known[TRAP_LESSONS - len(taken) :])
            corrections.learn(database, oldest.values(), TRAP, None, model)
            corrections.learn(database, taken, TRAP, True, model)
