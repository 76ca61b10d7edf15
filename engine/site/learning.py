"""Corrections: making them, listing them and taking them back."""

from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import NamedTuple

from postsift.engine.checks.corrections import quorum_of
from postsift.engine.errors import PostsiftError
from postsift.engine.feedback.lesson import Correction, Lesson
from postsift.engine.mail.limits import LimitError
from postsift.engine.mail.mailboxes import Stored
from postsift.engine.site import Site
from postsift.engine.store import corrections
from postsift.engine.store.entries import Search, first_id_at
from postsift.engine.store.examining import as_delivered, examined
from postsift.engine.store.layers import refit_stale

_PREFIX = "correction:"


class Learnt(NamedTuple):
    changed: int
    # The users whose own corrections of these messages stay, when the admin made this one.
    other_users: list[str]


@dataclass(frozen=True)
class Learning:
    site: Site

    def lessons_in(self, mail: Iterable[Stored]) -> list[Lesson]:
        found = []
        for stored in mail:
            try:
                found.append(examined(stored.raw, self.site.policy, self.site.model))
            except LimitError as error:
                raise PostsiftError(f"{stored.name}: {error}; nothing was learnt") from error
        with self.site.databases.site() as database:
            return as_delivered(database, found)

    def lesson_named(self, name: str) -> Lesson:
        """By the id of an entry in the history, or of a correction."""
        if name.startswith(_PREFIX):
            for correction, lesson in self.corrections(Search()):
                if correction_id(correction) == name:
                    return lesson
            raise PostsiftError(f"there is no correction {name}")
        if not (kept := self.site.history.entry(name).lesson):
            raise PostsiftError(f"the history has no text for {name}; give the message itself")
        return kept

    def learn(
        self, lessons: list[Lesson], is_spam: bool | None, user: str = "", all_users: bool = False
    ) -> Learnt:
        """Labels messages for a user, or without one for the site. None takes the label back."""
        model = self.site.model
        with self.site.databases.site() as database:
            users = [user]
            if all_users:
                users = corrections.users_of(database, lessons)
            elif is_spam is None:
                users = corrections.names_used(
                    database, lessons, user, self.site.policy.aliases.owner
                )
            changed = sum(corrections.learn(database, lessons, u, is_spam, model) for u in users)
            # A daemon would do this too, but `check` must not depend on one.
            list(refit_stale(database, quorum_of(self.site.policy), users))
            others = [] if user else corrections.users_of(database, lessons)
        return Learnt(changed, [each for each in others if each])

    def labels(self, lessons: list[Lesson]) -> list[dict[str, bool]]:
        """For each message, whether it is spam by each user who has said so."""
        with self.site.databases.site() as database:
            return [corrections.labels_of(database, each) for each in lessons]

    def lessons_of(self, digests: list[str], user: str) -> list[Lesson]:
        """Of those among a user's corrections that are still in force."""
        with self.site.databases.site() as database:
            wanted = [Correction(digest, user, None, 0.0) for digest in digests]
            return list(corrections.lessons_of(database, wanted).values())

    def made_before(self, time: float, most: int) -> list[tuple[Correction, Lesson]]:
        with self.site.databases.site() as database:
            return corrections.made_before(database, time, most)

    def corrections(self, search: Search) -> list[tuple[Correction, Lesson]]:
        """Those in force, the newest first. The search's recipient is the user who made one."""
        with self.site.databases.site_if_any() or nullcontext() as database:
            found = list(corrections.lessons(database)) if database else []
        return [pair for pair in reversed(found) if _matches(search, *pair)]


def correction_id(correction: Correction) -> str:
    return _PREFIX + correction.digest[:12]


def _matches(search: Search, correction: Correction, lesson: Lesson) -> bool:
    extract = lesson.extract
    return (
        search.since <= first_id_at(correction.time) < search.until
        and search.sender.lower() in lesson.author
        and search.recipient.lower() in correction.user
        and (not search.text or search.text.lower() in f"{extract.subject}\n{extract.text}".lower())
    )
