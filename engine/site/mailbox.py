"""One recipient's held and tagged mail. To them, any other message does not exist."""

from collections.abc import Sequence
from dataclasses import dataclass

from postsift.engine.checks.clamav import VIRUS
from postsift.engine.errors import NotFound, PostsiftError, StoreError
from postsift.engine.origin.listed import Listed
from postsift.engine.site import Site
from postsift.engine.site.quarantine import Shown
from postsift.engine.store import samples
from postsift.engine.store.entries import HistoryEntry
from postsift.engine.store.held import Held, HeldSearch

_NOT_THEIRS = "there is no such message; it may have expired"


@dataclass(frozen=True)
class Mailbox:
    site: Site
    address: str

    def held(self, most: int, skip: int) -> Sequence[Held]:
        search = HeldSearch(self.address, states=("held", "releasing"))
        return [*filter(_is_for_recipients, self.site.quarantine.list(search, most, skip))]

    def shown(self, name: str) -> Shown:
        try:
            shown = self.site.quarantine.show(name, [self.address])
        except NotFound:
            raise NotFound(_NOT_THEIRS) from None
        if not _is_for_recipients(shown.message):
            raise NotFound(_NOT_THEIRS)
        return shown

    def held_ids(self, names: Sequence[str]) -> list[str]:
        return [self.shown(name).message.id for name in names]

    def tagged(self, most: int) -> list[HistoryEntry]:
        delimiters = self.site.policy.origin.recipient_delimiter
        with self.site.databases.site() as database:
            found = samples.given_to(database, self.address, delimiters, "tag", most)
        return [*filter(self._was_tagged, found)]

    def entry(self, name: str) -> HistoryEntry:
        try:
            entry = self.site.history.entry(name)
        except StoreError:
            raise
        except PostsiftError:  # its text may list other people's mail
            entry = None
        if not (entry and self._was_tagged(entry)):
            raise NotFound(_NOT_THEIRS)
        return entry

    def listed(self) -> list[Listed]:
        return [each for each in self.site.lists.kept() if each.recipient == self.address]

    def _was_tagged(self, entry: HistoryEntry) -> bool:
        tagged = (to for to, action in entry.actions.items() if action == "tag")
        return self.address in map(self.site.policy.mailbox_of, tagged)


def _is_for_recipients(message: Held) -> bool:
    """Viruses, and what the site's own users sent, are for the admin alone, as in the digests."""
    codes = {reason.code for copy in message.copies for reason in copy.reasons}
    return not (message.login or VIRUS.name in codes)
