"""The corrections in force, what was learnt from them, the site's contacts and suspensions."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from postsift.engine.content.features import Buckets
from postsift.engine.feedback.index import Index, Overlap, in_order_of_weight
from postsift.engine.feedback.layer import Layer
from postsift.engine.feedback.lesson import TRAP, Correction
from postsift.engine.feedback.suspensions import Suspension
from postsift.engine.origin.listed import Listed


@dataclass(frozen=True)
class Feedback:
    """Nothing else goes into a verdict, so forgetting a correction restores every score.

    Changes have a small index of their own, so that one more costs little beside 100,000.
    """

    settled: Index = field(default_factory=Index)
    # By digest and user, the forgotten ones too. They overrule what is settled.
    changes: Mapping[tuple[str, str], Correction] = field(default_factory=dict)
    changed: Index = field(default_factory=Index)
    # By user; the site's has no name.
    layers: Mapping[str, Layer] = field(default_factory=dict)
    contacts: set[int] = field(default_factory=set)
    # These count through `Policy.with_listed`.
    listed: tuple[Listed, ...] = ()
    # By login.
    suspensions: Mapping[str, Suspension] = field(default_factory=dict)
    # The database that this was read from, and the last of its changes.
    cursor: tuple[str, int] = ("", 0)

    def with_corrections(self, changed: Iterable[Correction]) -> "Feedback":
        changes = {**self.changes, **{(each.digest, each.user): each for each in changed}}
        by_people = (each for each in changes.values() if each.user != TRAP)
        return replace(self, changes=changes, changed=Index(in_order_of_weight(by_people)))

    @property
    def has_lessons(self) -> bool:
        return bool(self.settled or self.changed or self.layers)

    def corrections(self) -> Iterator[Correction]:
        yield from filter(self._stands, self.settled)
        yield from self.changed

    def of_message(self, digest: str) -> list[Correction]:
        settled = filter(self._stands, self.settled.of_message(digest)) if self.settled else ()
        return [*settled, *(self.changed.of_message(digest) if self.changed else ())]

    def of_sender(self, users: Collection[str], author: str) -> Iterator[Correction]:
        for user in self.settled.users.intersection(users):
            yield from filter(self._stands, self.settled.of_sender(user, author))
        for user in self.changed.users.intersection(users):
            yield from self.changed.of_sender(user, author)

    def overlapping(self, hashes: Buckets, phrases: int) -> list[Overlap]:
        settled = self.settled.overlapping(hashes, phrases)
        standing = [each for each in settled if self._stands(each.correction)]
        return standing + self.changed.overlapping(hashes, phrases)

    def _stands(self, correction: Correction) -> bool:
        return (correction.digest, correction.user) not in self.changes


NO_FEEDBACK = Feedback()
