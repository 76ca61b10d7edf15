"""The `[site]` section: the site's domains, people, aliases and spam traps."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from postsift.engine.content.people import initialled, keys_of_person
from postsift.engine.lists import domains as listed_domains
from postsift.engine.mail.addresses import canonical_address, domain_of, organisation
from postsift.engine.origin.globs import is_glob
from postsift.engine.origin.lists import parse_entry
from postsift.engine.settings import values
from postsift.engine.settings.fields import section, setting


class Person(NamedTuple):
    name: str
    addresses: tuple[str, ...]


def _entry(value: Any) -> str:
    try:
        entry = parse_entry(value) if isinstance(value, str) else ""
    except ValueError:
        return ""
    return entry if isinstance(entry, str) and not is_glob(entry) else ""


def _domain(value: Any) -> str:
    domain = _entry(value).removeprefix("*.")
    if "." not in domain or "@" in domain:
        raise ValueError
    return domain


def _address(value: Any) -> str:
    if "@" not in (address := _entry(value)):
        raise ValueError
    return address


def _people(table: Any) -> tuple[Person, ...]:
    if not isinstance(table, dict):
        raise ValueError
    people = []
    for name, given in table.items():
        if "@" in name or not keys_of_person(name):
            raise ValueError(f"{name!r} is no name; the name comes first, and then its addresses")
        listed = given if isinstance(given, list) else [given]
        if wrong := [each for each in listed if "@" not in _entry(each)]:
            raise ValueError(f"{wrong[0]!r}, given for {name!r}, is not one address")
        people.append(Person(name, tuple(map(_entry, listed))))
    return tuple(people)


@lru_cache(maxsize=1024)
def _domain_owned_by(recipient: str) -> str:
    """A free-mail host belongs to none of its users."""
    owner = organisation(domain_of(canonical_address(recipient)))
    return owner if "." in owner and owner not in listed_domains("free-mail") else ""


@section("site")
@dataclass(frozen=True)
class SiteSettings:
    """The site's own names. See [hard evidence](fraud.md), and [feedback](feedback.md)."""

    domains: tuple[str, ...] = setting(
        (),
        values.list_of(values.Kind("a domain", _domain)),
        "The site's own, with their subdomains. Empty means each recipient's domain.",
    )
    people: tuple[Person, ...] = setting(
        (),
        values.Kind("a table of names, each with a list of addresses", _people),
        'Protected names: `{ "Alex Example" = ["alex@example.org"] }`. List private addresses too.',
    )
    aliases: tuple[str, ...] = setting(
        (),
        values.one_or_more(values.text("a file name", r"[^\0]+")),
        "Postfix-style maps, such as /etc/postfix/virtual. Corrections and lists follow them.",
    )
    traps: tuple[str, ...] = setting(
        (),
        values.list_of(values.Kind("an address", _address)),
        "Addresses that only spammers write to. Their mail teaches spam.",
    )

    def own_domains(self, recipients: tuple[str, ...]) -> frozenset[str]:
        """As registered: example.org for mail.example.org."""
        return self._registered or frozenset(filter(None, map(_domain_owned_by, recipients)))

    @cached_property
    def _registered(self) -> frozenset[str]:
        return frozenset(map(organisation, self.domains))

    @cached_property
    def addresses(self) -> frozenset[str]:
        return frozenset(address for person in self.people for address in person.addresses)

    @cached_property
    def by_key(self) -> dict[str, Person]:
        return {key: person for person in self.people for key in keys_of_person(person.name)}

    @cached_property
    def by_initial(self) -> dict[str, Person]:
        return {key: person for person in self.people if (key := initialled(person.name))}
