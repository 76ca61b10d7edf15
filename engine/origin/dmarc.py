"""DMARC records, the DNS tree walk and alignment (RFC 9989)."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from postsift.engine.mail.addresses import organisation
from postsift.engine.origin.faults import DnsFailure
from postsift.engine.origin.results import POLICIES, DmarcPolicy, Result, milder

if TYPE_CHECKING:
    from postsift.engine.origin.resolver import Lookups

Tags = dict[str, str]

_MOST_PARENTS = 7
_VERSION = re.compile(rb"[vV][ \t]*=[ \t]*DMARC1[ \t]*(?:;|\Z)")
_REPORT_URI = re.compile(r"(?:^|,)[a-z][a-z0-9+.-]*:[^,]")
_UNDER_100 = re.compile(r"0?[0-9]{1,2}")


class DmarcRecord(NamedTuple):
    """The record that governs a From domain."""

    domain: str
    tags: Tags
    is_inherited: bool

    def policy(self, lookups: "Lookups") -> DmarcPolicy:
        name = "sp" if self.is_inherited else "p"
        if self.is_inherited and "np" in self.tags:
            with suppress(DnsFailure):
                name = "sp" if lookups.exists(self.domain) else "np"
        return applied_policy(self.tags, name)

    def is_aligned(self, result: Result, lookups: "Lookups") -> bool:
        if result.domain == self.domain:
            return True
        if self.tags.get(f"a{result.method}") == "s":
            return False
        if result.domain.rpartition(".")[2] != self.domain.rpartition(".")[2]:
            return False
        owner = _organisational(self.domain, _walk(self.domain, lookups))
        # Only a name at or below the owner is worth a walk of its own.
        return f".{result.domain}".endswith(f".{owner}") and owner == _organisational(
            result.domain, _walk(result.domain, lookups)
        )


def are_kin(one: str, other: str) -> bool:
    """Whether they share a registered domain, by the public suffix list."""
    return one == other or organisation(one) == organisation(other)


def start_walk(domain: str, lookups: "Lookups") -> None:
    for name in _path(domain):
        lookups.start(f"_dmarc.{name}", "TXT")


def find_record(domain: str, lookups: "Lookups") -> DmarcRecord | None:
    """The domain's own, else its organisational domain's, else its public suffix's."""
    tags = _published(domain, lookups)
    if is_inherited := not tags:
        found = _walk(domain, lookups)
        if not found:
            return None
        tags = found.get(_organisational(domain, found)) or found[next(reversed(found))]
    if "p" not in tags or any(tags.get(name, "none") not in POLICIES for name in ("p", "sp", "np")):
        if not _REPORT_URI.search(tags.get("rua", "")):
            return None
        tags = tags | {"p": "none", "sp": "none", "np": "none"}
    return DmarcRecord(domain, tags, is_inherited)


def applied_policy(tags: Tags, name: str) -> DmarcPolicy:
    """The policy under `name` or else `p`; one step milder if its owner is still trying it out."""
    policy = POLICIES.get(tags.get(name) or tags.get("p", ""), "")
    # RFC 9989 replaces pct by t, but records still carry it.
    is_trial = tags.get("t") == "y" or _UNDER_100.fullmatch(tags.get("pct", ""))
    return milder(policy) if is_trial else policy


@lru_cache(maxsize=4096)
def _path(domain: str) -> tuple[str, ...]:
    parents = domain.split(".")[1:][-_MOST_PARENTS:]
    return (domain, *(".".join(parents[first:]) for first in range(len(parents))))


def _walk(domain: str, lookups: "Lookups") -> dict[str, Tags]:
    """The records from the domain upwards, as far as one that marks a boundary."""
    start_walk(domain, lookups)
    found = {}
    for name in _path(domain):
        if tags := _published(name, lookups):
            found[name] = tags
            if tags.get("psd") in ("y", "n"):
                break
    return found


def _organisational(domain: str, found: dict[str, Tags]) -> str:
    top = next(reversed(found), domain)
    if top != domain and found[top].get("psd") == "y":
        return ".".join(domain.split(".")[-top.count(".") - 2 :])
    return top


def _published(name: str, lookups: "Lookups") -> Tags:
    """Several records at one name count as none."""
    records = [text for text in lookups.get(f"_dmarc.{name}", "TXT") if _VERSION.match(text)]
    if len(records) != 1:
        return {}
    text = "".join(records[0].decode("latin-1").lower().split())
    return {name: value for name, _, value in (tag.partition("=") for tag in text.split(";"))}
