"""List entries with `*` and `?` in them.

Each is filed under one run of its letters, so an address is tried only against the few globs with
which it shares that run.
"""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from postsift.engine.mail.addresses import canonical_domain

_WILDCARD = re.compile(r"[*?]")
_GLOB = re.compile(r"[^\s@<>,;\"]+@[a-z0-9_*?-]+(?:\.[a-z0-9_*?-]+)*")
_RUN = 6
_ADDRESS_CHARS = 320


def has_wildcard(text: str) -> bool:
    return "*" in text or "?" in text


def is_glob(key: object) -> bool:
    """Of a parsed entry. `*.example.org` is none, and needs no search."""
    return isinstance(key, str) and "@" in key and has_wildcard(key)


def parse_glob(text: str) -> str | None:
    """A glob always has both parts: `mail*.example.org` becomes `*@mail*.example.org`."""
    local, at, domain = text.rpartition("@")
    labels = [each if has_wildcard(each) else canonical_domain(each) for each in domain.split(".")]
    glob = re.sub(r"\*+", "*", f"{local if at else '*'}@{'.'.join(labels)}")
    is_sound = (at or "." in domain) and len(glob) <= _ADDRESS_CHARS and _GLOB.fullmatch(glob)
    return glob if is_sound and any(map(str.isalnum, glob)) else None


def fixed_domain(glob: str) -> str:
    """The entry that covers all of its domains, such as `*.example.org`. Empty if none does."""
    domain = glob.rpartition("@")[2]
    if not has_wildcard(domain):
        return domain
    parent = _WILDCARD.split(domain)[-1].partition(".")[2]
    return parent and f"*.{parent}"


class Globs:
    def __init__(self) -> None:
        self._by_run: dict[str, list[str]] = {}
        self._lengths: set[int] = set()

    def add(self, glob: str) -> None:
        pieces = _WILDCARD.split(glob)
        length = min(max(map(len, pieces)), _RUN)
        runs = (run for piece in pieces for run in _runs(piece, length))
        rarest = min(runs, key=lambda run: len(self._by_run.get(run, ())))
        self._by_run.setdefault(rarest, []).append(glob)
        self._lengths.add(length)

    def candidates(self, address: str) -> Iterator[str]:
        for length in self._lengths:
            for run in dict.fromkeys(_runs(address, length)):
                yield from self._by_run.get(run, ())

    def matching(self, address: str) -> Iterator[str]:
        for glob in self.candidates(address):
            if fnmatchcase(address, glob.replace("[", "[[]")):
                yield glob


def _runs(text: str, length: int) -> Iterator[str]:
    return (text[at : at + length] for at in range(len(text) - length + 1))
