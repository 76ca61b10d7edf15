"""The corrections and contacts in force, and whose corrections hold for whom."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from postsift.engine.feedback.index import Index, Resemblance
from postsift.engine.feedback.lesson import Correction
from postsift.engine.origin.lists import without_tag


@dataclass(frozen=True)
class Feedback:
    """The corrections and contacts in force.

    Nothing else goes into it, so forgetting a correction restores every score.
    """

    corrections: dict[tuple[str, str], Correction] = field(default_factory=dict)
    index: Index = field(default_factory=Index)
    contacts: set[int] = field(default_factory=set)
    # The database that this was read from, and the last of its changes.
    cursor: tuple[str, int] = ("", 0)

    def with_corrections(self, changed: Iterable[Correction]) -> "Feedback":
        latest = self.corrections | {(each.digest, each.user): each for each in changed}
        latest = {key: each for key, each in latest.items() if each.sketch}
        return Feedback(latest, Index(latest.values()), self.contacts, self.cursor)


NO_FEEDBACK = Feedback()


class Quorum(NamedTuple):
    """How many people must agree, and how to tell that two corrections are by one person."""

    people: int
    delimiters: str = "+"

    def person(self, correction: Correction) -> str:
        """The mailbox name alone, since one person often has it at several domains."""
        return without_tag((correction.voter or correction.user).partition("@")[0], self.delimiters)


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
        is_own, is_same = correction.user in user_names, each.overlap > 1
        # Ham before spam: it has matched the sender and the links as well as the text.
        return is_own, not correction.user, is_same, not correction.is_spam, correction.time

    duplicates = [each for each in holding if each.is_duplicate]
    return max(duplicates, key=rank).correction if duplicates else None
