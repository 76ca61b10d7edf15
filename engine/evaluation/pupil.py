"""Learns from corrections as a site does, but in memory, so that a trial touches no database."""

from collections import deque
from collections.abc import Iterable
from dataclasses import replace

from postsift.engine.content.model import Model
from postsift.engine.feedback import teaching
from postsift.engine.feedback.feedback import Feedback
from postsift.engine.feedback.lesson import Lesson, correction_of
from postsift.engine.feedback.resemblance import Quorum

_ORDINARY = 400


class Pupil:
    def __init__(self, model: Model, quorum: Quorum) -> None:
        self.feedback = Feedback()
        self._model = model
        self._quorum = quorum
        self._lessons: dict[tuple[str, str], Lesson] = {}
        self._accepted: deque[teaching.Accepted] = deque(maxlen=_ORDINARY)
        self._clock = 0

    def accept(self, lesson: Lesson) -> None:
        """Ordinary mail, which nobody corrected."""
        self._accepted.append(teaching.Accepted(self._clock, lesson))

    def learn(self, labelled: Iterable[tuple[Lesson, bool, str]]) -> None:
        """Each is a message, whether it is spam, and the user who says so."""
        made = []
        for lesson, is_spam, user in labelled:
            self._clock += 1
            self._lessons[lesson.digest, user] = lesson
            made.append(correction_of(lesson, user, is_spam, self._clock, self._model))
        feedback = self.feedback.with_corrections(made)
        latest = sorted(feedback.corrections(), key=lambda each: -each.time)
        by_admin, by_users = ([c for c in latest if bool(c.user) == side] for side in (False, True))
        syllabi = {"": teaching.syllabus_of_site(by_admin, by_users, [], self._quorum)}
        for user in {each.user for each in made if each.user}:
            syllabi[user] = teaching.syllabus_of_user([c for c in by_users if c.user == user])
        layers = {
            user: teaching.layer_from(syllabus, self._lessons, self._accepted)
            for user, syllabus in syllabi.items()
        }
        self.feedback = replace(feedback, layers={**feedback.layers, **layers})
