"""A policy that has been checked and is ready to use."""

import socket
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from postsift.engine.mail.addresses import canonical_address, domain_of
from postsift.engine.origin.listed import Listed, extended
from postsift.engine.origin.lists import EntryList, keys_for, without_tag
from postsift.engine.origin.standing import Lists
from postsift.engine.reasons import Code
from postsift.engine.settings.aliases import Aliases
from postsift.engine.settings.dns import Dns
from postsift.engine.settings.fields import OFF, POINTS
from postsift.engine.settings.sections import Actions, History, Origin, Thresholds

# The score of blocked mail, and with a minus that of allowed mail.
LISTED_POINTS = 100.0

T = TypeVar("T")
_DEFAULTS: dict[type, Any] = {}


class Override(NamedTuple):
    """One `[recipients."..."]` table."""

    thresholds: dict[str, float]
    lists: Lists


class RecipientPolicy(NamedTuple):
    """The policy as it applies to one recipient."""

    thresholds: Thresholds
    # The recipient's own lists first, the site's last.
    scopes: tuple[Lists, ...]
    is_complaints_desk: bool
    # The names under which this recipient may have made corrections.
    user_names: frozenset[str]

    @property
    def required(self) -> float:
        """The points from which mail counts as spam."""
        lowest = min(self.thresholds.tag, self.thresholds.quarantine, self.thresholds.reject)
        return lowest if lowest < OFF else LISTED_POINTS


@dataclass(frozen=True)
class Policy:
    actions: Actions = field(default_factory=Actions)
    origin: Origin = field(default_factory=Origin)
    dns: Dns = field(default_factory=Dns)
    history: History = field(default_factory=History)
    # The checks' own sections by their class, and `[points]`, where they differ from the default.
    sections: dict[type, Any] = field(default_factory=dict)
    changed_points: dict[str, float] = field(default_factory=dict)
    lists: Lists = field(default_factory=Lists)
    overrides: dict[str, Override] = field(default_factory=dict)
    skip_networks: tuple[EntryList, ...] = ()
    trusted_relays: tuple[EntryList, ...] = ()
    tell_networks: tuple[EntryList, ...] = ()
    aliases: Aliases = field(default_factory=Aliases)
    # The policy file, its list files and its alias maps.
    files: tuple[Path, ...] = ()
    warnings: tuple[str, ...] = ()

    def __getitem__(self, section: type[T]) -> T:
        if section not in _DEFAULTS:
            _DEFAULTS[section] = section()
        found: T = self.sections.get(section, _DEFAULTS[section])
        return found

    def points(self, name: str) -> float:
        return self.changed_points.get(name, POINTS[name].default)

    def points_for(self, code: Code) -> float:
        return 0.0 if code.points is None else self.points(code.name.lower())

    @cached_property
    def host(self) -> str:
        return self.history.host or host_name()

    @cached_property
    def blocks_anyone(self) -> bool:
        return bool(self.lists.block) or any(o.lists.block for o in self.overrides.values())

    def with_listed(self, listed: Sequence[Listed]) -> "Policy":
        """The policy in force: these entries count as if the file held them."""
        if not listed:
            return self
        by_recipient = defaultdict(list)
        for each in listed:
            by_recipient[each.recipient].append(each)
        lists, overrides = extended(self.lists, by_recipient.pop("", [])), dict(self.overrides)
        for recipient, own in by_recipient.items():
            override = overrides.get(recipient, Override({}, Lists()))
            overrides[recipient] = override._replace(lists=extended(override.lists, own))
        return replace(self, lists=lists, overrides=overrides)

    def mailbox_of(self, recipient: str) -> str:
        """pat@example.org for <Pat+shop@example.org>."""
        local, at, domain = canonical_address(recipient).partition("@")
        return without_tag(local, self.origin.recipient_delimiter) + at + domain

    def for_recipient(self, recipient: str) -> RecipientPolicy:
        address = canonical_address(recipient)
        delimiters = self.origin.recipient_delimiter
        owner = self.aliases.owner(address)
        keys = (
            [key for each in (address, owner) for key in keys_for(each, delimiters)]
            if self.overrides
            else []
        )
        # A person's own table comes before that of the alias's domain.
        keys = sorted(dict.fromkeys(keys), key=lambda key: "@" not in key)
        overrides = [self.overrides[key] for key in keys if key in self.overrides]
        thresholds: Thresholds = self.actions
        for override in reversed(overrides):
            thresholds = replace(thresholds, **override.thresholds)
        scopes = tuple(filter(None, [*(override.lists for override in overrides), self.lists]))
        names = _spellings(address, delimiters)
        is_complaints_desk = not names.isdisjoint(("postmaster", "abuse"))
        if self.aliases.targets and address:
            is_ours = domain_of(owner) == domain_of(address) or self.aliases.has_domain_of(owner)
            own = _spellings(owner, delimiters) if is_ours else (owner,)
            names = names.union(own, self.aliases.of(owner, is_ours))
        return RecipientPolicy(thresholds, scopes, is_complaints_desk, names)


def _spellings(address: str, delimiters: str) -> frozenset[str]:
    local, at, domain = address.partition("@")
    mailbox = without_tag(local, delimiters)
    return frozenset(filter(None, (address, mailbox + at + domain, local, mailbox)))


def host_name() -> str:
    return socket.gethostname().lower().encode("ascii", "ignore").decode()
