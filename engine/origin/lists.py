"""Allow and block lists. A look-up costs the same however long the list is."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from postsift.engine.mail.addresses import canonical_address, canonical_domain
from postsift.engine.networks import Network, parse_network
from postsift.engine.origin.globs import Globs, fixed_domain, has_wildcard, is_glob, parse_glob

Key = str | Network
ENTRY_FORMS = "an address, a domain, *.domain, a glob, an IP address or a CIDR network"

_NAME = r"(?:[a-z0-9_-]{1,63}\.)*[a-z][a-z0-9-]{0,62}"
_SENDER = re.compile(rf"(?:[^\s@*<>,;\"]+@|\*\.|(?=[^.]+\.)){_NAME}")
_LABELS = 12


class Match(NamedTuple):
    entry: str
    # Where it is written, or who added it.
    source: str
    # Higher for an entry that covers less.
    precision: float

    def __str__(self) -> str:
        return f"{self.entry} ({self.source})"


def parse_entry(text: str) -> Key:
    text = text.strip().lower()
    if _SENDER.fullmatch(text):
        return text
    if network := parse_network(text):
        return network
    if text.endswith(">"):
        text = text[:-1].rpartition("<")[2]
    whole, text = text, text.removeprefix("*@").removeprefix("@")
    if has_wildcard(text if "@" in text else text.removeprefix("*.")):
        # 192.0.2.* would pass for a glob of domains, and never match.
        if re.fullmatch(r"[\d.*?]+", text):
            raise ValueError("an entry takes no wildcard in a network; write it as 192.0.2.0/24")
        if glob := parse_glob(whole if whole.startswith("*@") else text):
            return glob
    if text.startswith((".", "*.")):
        key = "*." + canonical_domain(text.partition(".")[2])
    else:
        key = canonical_address(text) if "@" in text else canonical_domain(text)
    if not _SENDER.fullmatch(key):
        raise ValueError(f"an entry is {ENTRY_FORMS}")
    return key


def keys_for(address: str, delimiters: str = "+") -> Iterator[str]:
    """The entries that cover a canonical address, the most precise first."""
    local, at, domain = address.rpartition("@")
    if not at:
        return
    yield address
    if (bare := without_tag(local, delimiters)) != local:
        yield f"{bare}@{domain}"
    if not domain.startswith("*"):
        yield domain
    labels = domain.split(".")[1:][-_LABELS:]
    for start in range(len(labels)):
        yield "*." + ".".join(labels[start:])


def without_tag(local: str, delimiters: str) -> str:
    for delimiter in delimiters:
        local = local.partition(delimiter)[0] or local
    return local


class EntryList:
    """The entries of one file, or of one key of the policy."""

    def __init__(self, file: str) -> None:
        self.file = file
        self.lines: dict[Key, int] = {}
        self._prefixes: set[int] = set()
        self._globs: Globs | None = None

    def add(self, key: Key, line: int) -> None:
        self.lines.setdefault(key, line)
        if isinstance(key, Network):
            self._prefixes.add(key.prefix)
        elif is_glob(key):
            self._globs = self._globs or Globs()
            self._globs.add(key)

    def find(self, who: Key) -> Match | None:
        """The most precise entry that covers a client or a sender."""
        if isinstance(who, Network):
            for prefix in sorted(self._prefixes, reverse=True):
                network = who.widened(prefix)
                if network in self.lines and network.is_v4 == who.is_v4:
                    return Match(str(network), self.source_of(network), prefix)
            return None
        if self._globs:
            return self._find_among_globs(who, self._globs)
        for rank, key in enumerate(keys_for(who)):
            if key in self.lines:
                return Match(key, self.source_of(key), -rank)
        return None

    def _find_among_globs(self, address: str, globs: Globs) -> Match | None:
        """A glob ranks just before the domain entry that would cover it."""
        ranks = {key: rank for rank, key in enumerate(keys_for(address))}
        found: list[tuple[float, str]] = [
            (rank, key) for key, rank in ranks.items() if key in self.lines and not is_glob(key)
        ]
        for spelling in (key for key in ranks if "@" in key):
            for glob in globs.matching(spelling):
                found.append((ranks.get(fixed_domain(glob), len(ranks)) - 0.5, glob))
        if not found:
            return None
        rank, key = min(found)
        return Match(key, self.source_of(key), -rank)

    def source_of(self, key: Key) -> str:
        return f"{self.file}, line {self.lines[key]}"


def best_match(lists: tuple[EntryList, ...], who: Key | None) -> Match | None:
    if not lists or not who:
        return None
    found = [match for entries in lists if (match := entries.find(who))]
    return max(found, key=lambda match: match.precision, default=None)
