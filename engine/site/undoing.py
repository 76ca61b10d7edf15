"""The steps that take a deed back. The audit log keeps them beside the deed."""

import msgspec

from postsift.engine.origin.listed import Listed
from postsift.engine.site import Site


class Relist(msgspec.Struct, tag=True):
    entries: list[Listed]

    def take(self, site: Site, who: str) -> None:
        site.lists.keep(self.entries)


class Relabel(msgspec.Struct, tag=True):
    user: str
    # By digest. None where there was no correction.
    labels: dict[str, bool | None]

    def take(self, site: Site, who: str) -> None:
        for label in set(self.labels.values()):
            digests = [digest for digest, its in self.labels.items() if its is label]
            site.learning.learn(site.learning.lessons_of(digests, self.user), label, self.user)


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
