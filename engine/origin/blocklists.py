"""One message's look-ups in DNS blocklists (RFC 5782)."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

from postsift.engine.mail.addresses import organisation
from postsift.engine.networks import Network, is_public, parse_ip
from postsift.engine.origin.faults import DnsFailure, warn_hourly
from postsift.engine.origin.listings import Hit, Kind, Listing, weigh
from postsift.engine.origin.resolver import Lookups
from postsift.engine.origin.zones import Blocklist

Content = Literal["addresses", "domains"]

_LINKS = 10
# The name that a working list must hold, and the one that it must not.
_TEST_ENTRIES: dict[Content, tuple[str, str]] = {
    "addresses": ("2.0.0.127", "1.0.0.127"),
    "domains": ("test", "invalid"),
}
_HOST_NAME = re.compile(r"(?:[a-z0-9_-]{1,63}\.)+[a-z][a-z0-9-]{1,62}")
_LONGEST_NAME = 253


class Health(NamedTuple):
    """What a list can be believed about; if nothing, then why not."""

    holds: frozenset[Content]
    fault: str = ""


class _Question(NamedTuple):
    kind: Kind
    content: Content
    subject: str
    query: str


class Blocklists:
    def __init__(self, entries: tuple[Blocklist, ...], lookups: Lookups) -> None:
        self._entries = entries
        self._lookups = lookups
        # Several entries may weigh the codes of one zone, which is asked once.
        self._lists = {entry.zone: entry for entry in entries}
        self._asked: dict[str, list[_Question]] = {zone: [] for zone in self._lists}
        self._health: dict[str, Health] = {}
        for zone, entry in self._lists.items():
            names = [name for _, listed, unlisted in _tests(entry) for name in (*listed, unlisted)]
            cached = [lookups.start(f"{name}.{zone}", "A") for name in names]
            # Where the cache tells what a list holds, it is asked about nothing else.
            if all(cached):
                self.health(entry)

    def ask_about_client(self, ip: Network) -> None:
        for entry in self._lists.values():
            if not entry.known or entry.known.holds_clients:
                self._ask(entry, "client", "addresses", str(ip), _reversed(ip))

    def ask_about_links(self, hosts: Iterable[str]) -> None:
        addresses, by_owner = _sort_hosts(hosts)
        owners = list(by_owner)[:_LINKS]
        # One host of each owner comes first, so that no owner's many hosts crowd the others out.
        ranked = [(rank, host) for owner in owners for rank, host in enumerate(by_owner[owner])]
        full_hosts = [host for _, host in sorted(ranked, key=lambda pair: pair[0])[:_LINKS]]
        for zone, entry in self._lists.items():
            known = entry.known
            for ip in addresses if not known or known.holds_link_addresses else ():
                self._ask(entry, "link", "addresses", str(ip), _reversed(ip))
            if not known or known.holds_link_names:
                for name in full_hosts if known and known.wants_full_host else owners:
                    name = name if len(f"{name}.{zone}") <= _LONGEST_NAME else organisation(name)
                    self._ask(entry, "link", "domains", name, name)

    def listing(self, kind: Kind, usual_points: float) -> Listing | None:
        return weigh(self._entries, lambda entry: self._hits(entry, kind), kind, usual_points)

    def health(self, entry: Blocklist) -> Health:
        if entry.zone not in self._health:
            self._health[entry.zone] = self._test(entry)
        return self._health[entry.zone]

    def kinds(self, entry: Blocklist) -> list[Kind]:
        """What a working list is chiefly for."""
        holds, known = self.health(entry).holds, entry.known
        has_clients = "addresses" in holds and (not known or known.holds_clients)
        kinds: list[Kind] = ["client"] if has_clients else []
        return [*kinds, "link"] if "domains" in holds else kinds

    def _test(self, entry: Blocklist) -> Health:
        holds: set[Content] = set()
        fault = "its answers are wrong"
        for contents, listed, unlisted in _tests(entry):
            try:
                good = [a for name in listed for a in self._answers(f"{name}.{entry.zone}")]
                bad = self._answers(f"{unlisted}.{entry.zone}")
            except DnsFailure:
                fault = "it does not answer"
                continue
            if any(map(entry.is_listing, good)) if listed else not any(map(entry.is_refusal, bad)):
                if not any(_accuses(entry, answer) for answer in bad):
                    holds.update(contents)
            elif any(map(entry.is_refusal, good or bad)):
                fault = "it refuses this resolver or account"
        return Health(frozenset(holds), "" if holds else fault)

    def _ask(
        self, entry: Blocklist, kind: Kind, content: Content, subject: str, label: str
    ) -> None:
        if entry.zone not in self._health or content in self._health[entry.zone].holds:
            question = _Question(kind, content, subject, f"{label}.{entry.zone}")
            self._asked[entry.zone].append(question)
            self._lookups.start(question.query, "A")

    def _hits(self, entry: Blocklist, kind: Kind) -> Iterator[Hit]:
        holds, fault = self.health(entry)
        if fault:
            warn_hourly(
                f"DNS blocklist {entry.name} fails its RFC 5782 test entries ({fault}), "
                "and is set aside while that lasts"
            )
        for question in self._asked[entry.zone]:
            if question.kind != kind or question.content not in holds:
                continue
            with suppress(DnsFailure):
                for answer in self._answers(question.query):
                    yield Hit(question.subject, answer)

    def _answers(self, query: str) -> list[str]:
        return sorted(self._lookups.get(query, "A"))


def _tests(entry: Blocklist) -> list[tuple[tuple[Content, ...], tuple[str, ...], str]]:
    """What each test vouches for, names of which one must be listed, and one that must not be."""
    if not (known := entry.known):
        return [((content,), (good,), bad) for content, (good, bad) in _TEST_ENTRIES.items()]
    contents: list[Content] = ["domains"] if known.holds_link_names else []
    if known.holds_clients or known.holds_link_addresses:
        contents.append("addresses")
    return [(tuple(contents), known.test_entries, _TEST_ENTRIES[contents[0]][1])]


def _accuses(entry: Blocklist, answer: str) -> bool:
    code = entry.known.codes.get(answer) if entry.known else None
    return code.share > 0 if code else entry.is_listing(answer)


def _sort_hosts(hosts: Iterable[str]) -> tuple[list[Network], dict[str, list[str]]]:
    """The public addresses among the hosts, and the names under each registered domain."""
    addresses: dict[Network, None] = {}
    by_owner: dict[str, list[str]] = {}
    for host in dict.fromkeys(hosts):
        if _HOST_NAME.fullmatch(host):
            by_owner.setdefault(organisation(host), []).append(host)
        elif (ip := parse_ip(host)) and is_public(ip):
            addresses[ip] = None
    return list(addresses)[:_LINKS], by_owner


def _reversed(ip: Network) -> str:
    packed = ip.address.to_bytes(16)
    return ".".join(reversed([str(byte) for byte in packed[12:]] if ip.is_v4 else packed.hex()))
