"""The allow and block lists: those of the policy file, and the entries kept in the database."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from postsift.engine.errors import PostsiftError, StoreError
from postsift.engine.origin.globs import is_glob
from postsift.engine.origin.listed import LIST_NAMES, Listed, ListName
from postsift.engine.origin.lists import parse_entry
from postsift.engine.policy.edit import edit_list
from postsift.engine.policy.lint import entry_warnings
from postsift.engine.policy.load import load_policy
from postsift.engine.policy.reach import overreach
from postsift.engine.site import Site

_ENTRY_CHARS = 320
_ENTRIES_A_USER = 200


class Edited(NamedTuple):
    # Empty if the entry was there already.
    files: list[Path]
    warnings: list[str]


class Written(NamedTuple):
    """An entry of the policy file, or of one of its list files."""

    recipient: str
    entry: str
    list: ListName
    source: str


@dataclass(frozen=True)
class SiteLists:
    site: Site

    def edit(self, name: ListName, entry: str, recipient: str | None, remove: bool) -> Edited:
        """Changes the policy file."""
        if not (policy_file := self.site.policy_file):
            raise PostsiftError("there is no policy file to edit; name one with --policy")
        changed = edit_list(policy_file, name, entry, recipient, remove)
        if remove and not changed:
            raise PostsiftError(f"{entry} is not in {name}{self._hint_at_console(entry)}")
        warnings = entry_warnings(load_policy(policy_file), parse_entry(entry))
        return Edited(changed, list(warnings))

    def written(self) -> Iterator[Written]:
        policy = self.site.policy
        scopes = {"": policy.lists} | {to: own.lists for to, own in policy.overrides.items()}
        for recipient, lists in scopes.items():
            for name in LIST_NAMES:
                for entries in getattr(lists, name):
                    for key in entries.lines:
                        yield Written(recipient, str(key), name, entries.source_of(key))

    def kept(self) -> tuple[Listed, ...]:
        """The database's entries, the newest first."""
        from postsift.engine.store import list_entries  # late: `policy allow` needs no database

        with self.site.databases.site_if_any() or nullcontext() as database:
            return list_entries.in_force(database) if database else ()

    def keep(self, entries: Sequence[Listed]) -> list[Listed]:
        """Returns what stood in the place of each one that made a difference."""
        from postsift.engine.store import list_entries

        with self.site.databases.site() as database:
            return list_entries.put(database, entries)

    def require_fit_for_user(self, entries: Sequence[Listed]) -> None:
        """What a mailbox user adds is in every worker's memory, and no admin has looked at it."""
        added = [each for each in entries if each.list]
        for each in added:
            key = parse_entry(each.entry)
            if not isinstance(key, str) or is_glob(key):
                raise PostsiftError(f"{each.entry} is neither an address nor a domain")
            if fault := overreach(each.list or "", key, set()):
                raise PostsiftError(f"{each.entry} {fault}")
        owners = {each.recipient for each in added}
        theirs = {each.entry for each in (*self.kept(), *added) if each.recipient in owners}
        if len(theirs) > _ENTRIES_A_USER:
            raise PostsiftError(f"your lists take up to {_ENTRIES_A_USER} entries")

    def warnings(self, entries: Sequence[Listed]) -> list[str]:
        """About entries that can never match, or that reach too far."""
        policy = self.site.policy.with_listed(entries)
        keys = (parse_entry(each.entry) for each in entries if each.list)
        # Each opens with the entry's source, which whoever has just added it knows.
        found = (text.partition(": ")[2] for key in keys for text in entry_warnings(policy, key))
        return list(dict.fromkeys(found))

    def _hint_at_console(self, entry: str) -> str:
        with suppress(StoreError):
            if any(each.entry == str(parse_entry(entry)) for each in self.kept()):
                return " of the policy file; it was added in the console, so remove it there"
        return ""


def listed(name: ListName | None, entry: str, recipient: str, who: str) -> Listed:
    """From what a person typed, or a message held."""
    return Listed(canonical_recipient(recipient), _canonical(entry), name, who)


def canonical_recipient(recipient: str) -> str:
    """Empty for the site."""
    recipient = recipient.strip() and _canonical(recipient)
    if recipient and (is_glob(recipient) or not isinstance(parse_entry(recipient), str)):
        raise PostsiftError(f"{recipient} is no recipient; give an address, a domain or *.domain")
    return recipient


def _canonical(entry: str) -> str:
    try:
        if len(entry) > _ENTRY_CHARS or not entry.strip().isprintable():
            raise ValueError(f"an entry has up to {_ENTRY_CHARS} printable characters")
        return str(parse_entry(entry))
    except ValueError as error:
        raise PostsiftError(f"{entry[:80]!r} cannot be listed: {error}") from None
