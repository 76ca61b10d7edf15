"""The steps that take a deed back. The audit log keeps them beside the deed."""

import msgspec

from postsift.engine.errors import PostsiftError
from postsift.engine.origin.listed import Listed, ListName
from postsift.engine.site import Site

_OVERTAKEN = "that has been changed again since, so there is nothing to undo"


class Relist(msgspec.Struct, tag=True):
    entries: list[Listed]
    # Where the deed put them. Those that have moved on since stay as they are.
    put_in: ListName | None

    def take(self, site: Site, who: str) -> None:
        now = {(each.recipient, each.entry): each.list for each in site.lists.kept()}
        if not (due := [e for e in self.entries if now.get((e.recipient, e.entry)) == self.put_in]):
            raise PostsiftError(_OVERTAKEN)
        site.lists.keep(due)


class Relabel(msgspec.Struct, tag=True):
    user: str
    # By digest. None where there was no correction.
    labels: dict[str, bool | None]
    learnt_as: bool

    def take(self, site: Site, who: str) -> None:
        lessons = site.learning.lessons_of([*self.labels], self.user)
        now = (labels.get(self.user) for labels in site.learning.labels(lessons))
        due = [each for each, label in zip(lessons, now, strict=True) if label is self.learnt_as]
        if not due:
            raise PostsiftError(_OVERTAKEN)
        for label in {self.labels[each.digest] for each in due}:
            site.learning.learn(
                [e for e in due if self.labels[e.digest] is label], label, self.user
            )


class UseModel(msgspec.Struct, tag=True):
    name: str

    def take(self, site: Site, who: str) -> None:
        site.models.use(self.name)


class HoldAgain(msgspec.Struct, tag=True):
    name: str
    recipients: list[str]
    was_deleted: bool

    def take(self, site: Site, who: str) -> None:
        hold = site.quarantine.restore if self.was_deleted else site.quarantine.recall
        hold(self.name, who, self.recipients)


class Suspend(msgspec.Struct, tag=True):
    login: str
    is_suspended: bool

    def take(self, site: Site, who: str) -> None:
        (site.accounts.suspend if self.is_suspended else site.accounts.resume)(self.login, who)


Step = Relist | Relabel | UseModel | HoldAgain | Suspend


def encoded(steps: list[Step]) -> str | None:
    return msgspec.json.encode(steps).decode() if steps else None


def decoded(text: str) -> list[Step]:
    return msgspec.json.decode(text, type=list[Step])
