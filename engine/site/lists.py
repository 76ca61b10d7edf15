"""Edits to the allow and block lists."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from postsift.engine.errors import PostsiftError
from postsift.engine.origin.lists import parse_entry
from postsift.engine.policy.edit import edit_list
from postsift.engine.policy.lint import entry_warnings
from postsift.engine.policy.load import load_policy

ListName = Literal["allow", "allow_unverified", "block"]


class Edited(NamedTuple):
    # Empty if the entry was there already.
    files: list[Path]
    warnings: list[str]


@dataclass(frozen=True)
class SiteLists:
    policy_file: Path | None

    def edit(self, name: ListName, entry: str, recipient: str | None, remove: bool) -> Edited:
        if not self.policy_file:
            raise PostsiftError("there is no policy file to edit; name one with --policy")
        changed = edit_list(self.policy_file, name, entry, recipient, remove)
        if remove and not changed:
            raise PostsiftError(f"{entry} is not in {name}")
        warnings = entry_warnings(load_policy(self.policy_file), parse_entry(entry))
        return Edited(changed, list(warnings))
