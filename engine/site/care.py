"""Backing up, restoring, and erasing one person."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy import select

from postsift.engine.care import backup, hosts, restore, sets
from postsift.engine.care.erasing import Erasing
from postsift.engine.care.person import Person
from postsift.engine.checks.corrections import quorum_of
from postsift.engine.errors import PostsiftError
from postsift.engine.feedback import contacts
from postsift.engine.files import locked_folder, read_text
from postsift.engine.mail.addresses import canonical_address, domain_of, organisation
from postsift.engine.mail.hosts import is_free_mail
from postsift.engine.networks import is_public, parse_ip
from postsift.engine.origin.globs import has_wildcard
from postsift.engine.settings.site import SiteSettings
from postsift.engine.site import Site
from postsift.engine.store import audit, history, layers, tables
from postsift.engine.store.database import Database
from postsift.engine.store.databases import LOCAL_COPY, sqlite_path
from postsift.engine.store.entries import Search
from postsift.engine.store.sqlite import Sqlite

_LOOKED_AT = 200


@dataclass
class Erasure:
    """What goes, or has gone."""

    names: list[str]
    counts: Counter[str] = field(default_factory=Counter)
    remains: list[str] = field(default_factory=list)
    # Why it must be run again.
    unfinished: list[str] = field(default_factory=list)
    # The hashes among contacts and in the greylist that are theirs.
    keys: set[int] = field(default_factory=set)


@dataclass(frozen=True)
class Care:
    site: Site

    def back_up(self, path: Path) -> backup.Contents:
        return backup.back_up(self.site.databases, self.site.policy_file, path)

    def restore(self, path: Path, overwrites: bool = False) -> restore.Restored:
        policy_file = self.site.policy_file or self.site.state.folder / "policy.toml"
        restored = restore.restore(self.site.databases, policy_file, path, overwrites)
        if restored.manifest.policy and not self.site.policy_file:
            restored.notes.append(f"The policy is at {policy_file}; name it with --policy.")
        return restored

    def erasure_of(self, address: str) -> Erasure:
        """Changes nothing."""
        with self.site.databases.site_if_any(backup.PATIENCE) or nullcontext() as database:
            erasure = self._names(address, database)
            person, lost = self._person(erasure), Counter[str]()
            for name in erasure.names:
                erasure.keys |= contacts.keys_of_address(name, time.time())
            for each in self._databases(database):
                erasing = Erasing(each, person, is_real=False)
                erasing.mail()
                with erasing.all_else(erasure.keys):
                    lost |= sets.erase_from_table(each, person, is_real=False)
                # The others hold copies of the same things.
                erasure.counts |= erasing.counts
                erasure.keys |= erasing.keys
                erasure.remains += [
                    f"the login {login}, which sent mail as them: erase it too, if it is theirs"
                    for login in sorted(erasing.other_logins)
                ]
            lost |= sets.erase_from_files(self.site.state, person, time.time(), is_real=False)
            erasure.counts += Counter({"messages in training sets": lost.total()})
            erasure.remains += self._remains(person, database)
        return erasure

    def erase(self, erasure: Erasure, who: str) -> None:
        """It can be run again after any fault."""
        state, person = self.site.state, self._person(erasure)
        with ExitStack() as stack:
            busy = "training, a restore or another erasure is running; try again later"
            stack.enter_context(locked_folder(state.folder, busy=busy))
            if (fitting := state.folder / layers.LOCK).exists():
                stack.enter_context(locked_folder(fitting))
            database = stack.enter_context(self.site.databases.site(backup.PATIENCE))
            sets.erase_from_files(state, person, time.time(), is_real=True)
            sets.erase_from_table(database, person, is_real=True)
            for each in self._databases(database):
                erasing = Erasing(each, person, is_real=True)
                erasing.mail()
                with erasing.all_else(erasure.keys):
                    if each is database and self.site.databases.url:
                        hosts.post(database, hosts.Notice(person, time.time(), erasure.keys))
                if erasing.on_the_way:
                    erasure.unfinished.append(
                        f"{erasing.on_the_way} of their messages are being handed to the MTA"
                    )
            audit.add(database, audit.Actor(who), "erase", "erased one person's data")
        with self.site.databases.site() as database:
            list(layers.refit_stale(database, quorum_of(self.site.policy)))
            for each in self._databases(database):
                if not hosts.scrub(each):
                    fault = "another process reads it, or this user does not own its tables"
                    erasure.unfinished.append(f"{each.name} still holds the old bytes: {fault}")

    def _databases(self, of_site: Database | None) -> Iterator[Database]:
        yield from filter(None, [of_site])
        path = self.site.state.folder / LOCAL_COPY
        with Sqlite(path, 15, writes=True) if path.exists() else nullcontext() as local:
            if self.site.databases.url:
                yield from hosts.own_databases(self.site.state, local)
            elif local:  # from a time when this host shared a database
                yield local

    def _person(self, erasure: Erasure) -> Person:
        return Person.named(erasure.names, self.site.policy.origin.recipient_delimiter)

    def _names(self, given: str, database: Database | None) -> Erasure:
        """The address and its aliases. Its mailbox name is theirs only at the site's own domain."""
        policy, address = self.site.policy, self.site.policy.mailbox_of(given)
        local, at, domain = address.partition("@")
        if not local or (at and not domain) or has_wildcard(address) or set(address) & set(" ,;<>"):
            raise PostsiftError(f"{given!r} is not one address or login")
        if not at:
            domains = policy[SiteSettings].domains
            note = f"their addresses, if they are not shown above: erase {local}@DOMAIN too"
            return Erasure([local, *(f"{local}@{each}" for each in domains)], remains=[note])
        is_ours = self._is_ours(address, database)
        aliases = [each for each in policy.aliases.of(address, is_ours) if each[:1] != "@"]
        names = [address, canonical_address(given), *[local] * is_ours, *aliases]
        names += [f"{each}@{domain}" for each in aliases if is_ours and "@" not in each]
        for person in policy[SiteSettings].people:
            names += person.addresses if address in person.addresses else ()
        erasure = Erasure(list(dict.fromkeys(names)))
        # Mail for one who has left often goes to a successor, who is not to be erased with them.
        if is_ours and (owner := policy.aliases.owner(address)) not in names:
            erasure.remains.append(f"{owner}, to which it leads: erase that too, if it is theirs")
        if not is_ours and database and _has_user(database, local):
            erasure.remains.append(
                f"the user {local}, since {domain} is not in site.domains: "
                f"erase {local} too, if that is the same person"
            )
        return erasure

    def _is_ours(self, address: str, database: Database | None) -> bool:
        policy, domain = self.site.policy, domain_of(address)
        if policy.aliases.has_domain_of(address):
            return True
        if policy[SiteSettings].domains:
            return organisation(domain) in policy[SiteSettings].own_domains(())
        if not database or is_free_mail(domain):
            return False
        local = address.partition("@")[0]
        received = history.latest(database, Search(recipient=f"@{domain}"), _LOOKED_AT)
        sent = history.latest(database, Search(login=local), _LOOKED_AT)
        return any(entry.sender == address for entry in sent) or any(
            domain in map(domain_of, entry.recipients)
            for entry in received
            if is_public(parse_ip(entry.client)) and not entry.details.login
        )

    def _remains(self, person: Person, database: Database | None) -> Iterator[str]:
        for path in self.site.policy.files:
            for number, line in enumerate(read_text(path).split("\n"), 1):
                if person.is_mentioned(line):
                    yield f"{path}, line {number}, which is yours to edit"
        for (name,) in database.rows(select(tables.admins.c.name)) if database else ():
            if person.goes_by(name):
                yield f"the console's admin {name}: postsift web user remove {name}"
        if names := self.site.state.model_names():
            yield (
                f"weights of hashed words, but no text, in the models {', '.join(names)}. "
                "`postsift train` makes one without their mail"
            )
        else:
            yield "nothing in models: this host has only the starter, which never saw your mail"
        yield "backups, which bring it all back: erase again after a restore"
        yield "the logs of postsift and of the MTA, and the mail in mailboxes"
        yield "their name without the address, and encoded parts of others' held mail"
        if url := self.site.databases.url:
            yield "salted hashes of the addresses, by which each running host erases its copies"
            if not sqlite_path(url):
                yield "PostgreSQL's write-ahead log until it is reused, its archives and replicas"


def _has_user(database: Database, name: str) -> bool:
    columns = tables.corrections.c.person, tables.sendings.c.login, tables.suspensions.c.login
    return any(database.value(select(each).where(each == name).limit(1)) for each in columns)
