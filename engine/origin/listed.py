"""Allow and block entries that are kept in the database, beside those of the policy file."""

import time
from collections.abc import Iterable
from typing import Literal, get_args

import msgspec

from postsift.engine.origin.lists import EntryList, Key, parse_entry
from postsift.engine.origin.standing import Lists

ListName = Literal["allow", "allow_unverified", "block"]
LIST_NAMES: tuple[ListName, ...] = get_args(ListName)


class Listed(msgspec.Struct, frozen=True):
    """For one recipient, an entry is in one list at most."""

    # An address, a domain or *.domain. Empty for the site.
    recipient: str
    entry: str
    # None once it is removed.
    list: ListName | None
    who: str = ""
    time: float = 0.0


class _AddedList(EntryList):
    def __init__(self, listed: Iterable[Listed]) -> None:
        super().__init__("")
        self._listed = {parse_entry(each.entry): each for each in listed}
        for key in self._listed:
            self.add(key, 0)

    def source_of(self, key: Key) -> str:
        listed = self._listed[key]
        return f"added by {listed.who} on {time.strftime('%Y-%m-%d', time.localtime(listed.time))}"


def extended(lists: Lists, listed: list[Listed]) -> Lists:
    def with_own(name: ListName) -> tuple[EntryList, ...]:
        own = [each for each in listed if each.list == name]
        return (*getattr(lists, name), *([_AddedList(own)] if own else []))

    return Lists(*map(with_own, LIST_NAMES))
