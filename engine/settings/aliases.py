"""Whose mailbox an address leads to, by the rules of Postfix's virtual(5) and aliases(5)."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

from postsift.engine.origin.lists import without_tag

# What an alias for several mailboxes leads to. It is nobody's, so none of them decides for all.
SEVERAL = ""
_HOPS = 20


@dataclass(frozen=True)
class Aliases:
    # From an address, a mailbox name or @domain to one of the same.
    targets: dict[str, str] = field(default_factory=dict)
    delimiters: str = "+"

    def owner(self, address: str) -> str:
        is_local_user = False
        for _ in range(_HOPS if self.targets else 0):
            local, at, domain = address.partition("@")
            bare = without_tag(local, self.delimiters)
            keys = (
                (local, bare)
                if is_local_user
                else (address, bare + at + domain, local, bare, at + domain)
            )
            target = next((self.targets[key] for key in keys if key in self.targets), SEVERAL)
            # Postfix adds $myorigin to a bare name, so the alias's domain has no say in the rest.
            is_local_user = "@" not in target
            if target.startswith("@"):
                target = local + target
            elif target and is_local_user:
                target += at + domain
            if target in (SEVERAL, address):
                break
            address = target
        return address

    def of(self, owner: str, is_ours: bool) -> list[str]:
        """The names that lead to a mailbox, catch-alls aside."""
        local, at, domain = owner.partition("@")
        found = self._by_owner
        by_domain = [local + each for each in found.get(at + domain, ())]
        by_domain = [each for each in by_domain if self.owner(each) == owner]
        by_name = found.get(local, []) if is_ours else []
        return [*found.get(owner, ()), *by_name, *by_domain]

    def has_domain_of(self, address: str) -> bool:
        """Whether the maps cover its domain. At another, its mailbox name is a stranger's."""
        return address.partition("@")[2] in self._domains

    @cached_property
    def _domains(self) -> set[str]:
        return {name.partition("@")[2] for name in self.targets}

    @cached_property
    def _by_owner(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for name, target in self.targets.items():
            found[target if name.startswith("@") else self.owner(name)].append(name)
        return found
