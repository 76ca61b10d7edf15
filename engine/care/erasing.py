"""Takes one person out of one database, or only counts what would go."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from msgspec import structs
from sqlalchemy import ColumnElement, Table, bindparam, delete, or_, select, true, update

from postsift.engine.care.person import ERASED, Person
from postsift.engine.checks.greylist import greylist_key, network_of
from postsift.engine.content.people import whole_name
from postsift.engine.feedback import contacts
from postsift.engine.mail.addresses import domain_of, organisation
from postsift.engine.networks import parse_ip
from postsift.engine.store import copying, held, history, layers, sieves, tables
from postsift.engine.store.database import AnyRow, Database
from postsift.engine.store.entries import Details, HistoryEntry, Search
from postsift.engine.store.schema import next_change, renew_identity

# The tables with a method of their own below, and those that hold nobody's data. Any other loses
# each row that names the person, so a new table is covered from the start.
_APART = {
    *"history recipients extracts sieves held held_data held_copies".split(),
    *"corrections layers contacts greylist audit training_sets".split(),
    *"settings sizes hosts model_files admins credentials".split(),
}
_NAMING = ("login", "recipient", "about", "name")
_WORDS = {
    "list_entries": "allow and block entries, theirs or for their address",
    "suspensions": "suspensions and resumptions of their login",
    "sendings": "days of figures on their login",
    "alerts": "alerts on their login",
    "digests": "digest schedules",
    "spool": "waiting alerts and passes",
    "attempts": "failed sign-ins",
}


class Erasing:
    def __init__(self, database: Database, person: Person, is_real: bool) -> None:
        self._database = database
        self._person = person
        self._is_real = is_real
        self.counts: Counter[str] = Counter()
        # The hashes among contacts and in the greylist that their mail has made.
        self.keys: set[int] = set()
        self.other_logins: set[str] = set()
        # Copies that the MTA is being given. They are no longer postsift's to withhold.
        self.on_the_way = 0

    def mail(self) -> None:
        """In small transactions, so that the daemon never waits long."""
        for page in history.pages(self._database, Search(), self._may_be_mentioned()):
            self._entries([entry for entry in page if self._concerns(entry)])
        for row in self._database.rows(select(tables.held.c.id)):
            with self._database.transaction(writes=self._is_real):
                self._held(row.id)

    @contextmanager
    def all_else(self, keys: set[int]) -> Iterator[None]:
        """One transaction, since hosts copy these tables to and fro. The body is part of it."""
        with self._database.transaction(writes=self._is_real):
            if self._is_real:
                next_change(self._database)  # keeps the other hosts' rows out until the commit
            self._corrections()
            self._audit()
            for table in tables.metadata.sorted_tables:
                if table.name not in _APART:
                    self._any_table(table)
            keys = keys | self.keys
            for table, words in ((tables.contacts, "contacts"), (tables.greylist, "greylist rows")):
                self._delete(table, self._rows(table, lambda row: row.hash in keys), words)
            if self._is_real:
                renew_identity(self._database)
            yield

    def _may_be_mentioned(self) -> ColumnElement[bool]:
        columns = [
            *tables.history.c["sender", "author", "recipients", "message_id", "subject", "details"],
            *tables.extracts.c["body", "rest"],
        ]
        tests = [self._database.contains(c, hint) for hint in self._person.hints for c in columns]
        return or_(*tests) if 0 < len(tests) < 500 else true()

    def _concerns(self, entry: HistoryEntry) -> bool:
        names = entry.details.login, entry.sender, *entry.recipients
        is_named = any(map(self._person.goes_by, names))
        return is_named or self._person.is_mentioned(msgspec.to_builtins(entry))

    def _entries(self, entries: list[HistoryEntry]) -> None:
        kept = [each for each in map(self._for_the_others, entries) if each]
        self.counts["verdicts on mail from or to them"] += len(entries) - len(kept)
        self.counts["mentions in others' verdicts, with the kept text"] += len(kept)
        if entries and self._is_real:
            with self._database.transaction():
                history.remove_entries(self._database, entries)
                sieves.wipe(self._database, (entries[0].id, entries[-1].id))
                history.add_entries(self._database, kept)

    def _for_the_others(self, entry: HistoryEntry) -> HistoryEntry | None:
        person, details = self._person, entry.details
        is_theirs = any(map(person.goes_by, (entry.sender, entry.author, details.login)))
        others = tuple(to for to in entry.recipients if not person.goes_by(to))
        self._note_keys(entry, is_theirs)
        if is_theirs or (entry.recipients and not others):
            return None
        differing = {to: action for to, action in details.differing.items() if to in others}
        shown = msgspec.to_builtins(structs.replace(details, differing=differing))
        fields = ("sender", "author", "message_id", "subject")
        return entry._replace(
            **{name: person.redacted(getattr(entry, name)) for name in fields},
            recipients=tuple(person.redacted(others)),
            details=msgspec.convert(person.redacted(shown), Details),
            text=None if person.is_mentioned(msgspec.to_builtins(entry.text)) else entry.text,
        )

    def _note_keys(self, entry: HistoryEntry, is_theirs: bool) -> None:
        person, ip = self._person, parse_ip(entry.client)
        origins = [domain_of(entry.sender), entry.details.helo, *([network_of(ip)] if ip else [])]
        for to in entry.recipients:
            if is_theirs or person.goes_by(to):
                self.keys.update(greylist_key(origin, entry.sender, to) for origin in origins)
            if person.goes_by(to):
                self.keys.add(contacts.key_of(to))
        if is_theirs:
            self.keys.add(contacts.key_of(entry.message_id))
            if entry.text and (name := whole_name(entry.text.lesson.extract.author_name)):
                self.keys.add(contacts.key_of_name(organisation(domain_of(entry.author)), name))
            if entry.details.login and not person.goes_by(entry.details.login):
                self.other_logins.add(entry.details.login)

    def _held(self, name: str) -> None:
        database, person = self._database, self._person
        messages = database.rows(select(tables.held).where(tables.held.c.id == name))
        copies = database.rows(select(tables.held_copies).where(tables.held_copies.c.id == name))
        is_theirs = any(person.goes_by(x) for m in messages for x in (m.sender, m.author, m.login))
        theirs = [
            c
            for c in copies
            if is_theirs or person.goes_by(c.address) or person.goes_by(c.recipient)
        ]
        if any(copy.state in held.ON_THE_WAY for copy in theirs):
            self.on_the_way += 1
            return
        words = "held messages from them" if is_theirs else "held copies for them"
        self.counts[words] += is_theirs or len(theirs)
        if theirs and self._is_real:
            held.remove_copies(database, name, [copy.address for copy in theirs])
        if others := [copy for copy in copies if copy not in theirs]:
            data = database.rows(select(tables.held_data).where(tables.held_data.c.id == name))
            parts = {tables.held: messages, tables.held_copies: others, tables.held_data: data}
            changed = [self._redact(table, row) for table, rows in parts.items() for row in rows]
            self.counts["mentions in others' held mail, which they keep"] += any(changed)

    def _corrections(self) -> None:
        person = self._person

        def is_theirs(row: AnyRow) -> bool:
            if person.goes_by(row.person) or person.goes_by(row.voter):
                return True
            return bool(row.lesson) and person.is_mentioned(msgspec.msgpack.decode(row.lesson))

        found = self._rows(tables.corrections, is_theirs)
        self._delete(tables.corrections, found, "corrections by them, or of mail that names them")
        # Any layer may rest on their mail as an example of good mail.
        if self._is_real:
            layers.discard_all(self._database)

    def _audit(self) -> None:
        """The record stays, since it tells what an admin did."""
        person = self._person

        def names_them(row: AnyRow) -> bool:
            words = (word.strip(".,:;()") for word in (row.who, *row.text.split()))
            undo = row.undo and msgspec.json.decode(row.undo)
            return any(map(person.goes_by, words)) or person.is_mentioned([*row, undo])

        for key in self._rows(tables.audit, names_them):
            self.counts["texts in the audit log"] += 1
            same = tables.audit.c.id == key["id"]
            who = self._database.value(select(tables.audit.c.who).where(same))
            is_by_them = person.goes_by(who) or person.is_mentioned(who)
            blank = {"who": ERASED, "client": ""} if is_by_them else {}
            if self._is_real:
                values = {"text": "(erased)", "undo": None, **blank}
                self._database.execute(update(tables.audit).where(same).values(values))

    def _any_table(self, table: Table) -> None:
        person = self._person

        def is_theirs(row: AnyRow) -> bool:
            values = {name: value for name, value in row._asdict().items() if name != "who"}
            names = [values.get(column) for column in _NAMING]
            if table is tables.counters:  # such as "sent 0.000 pat/hourly"
                names.append(row.name.rpartition("/")[0].rpartition(" ")[2])
            return any(map(person.goes_by, names)) or person.is_mentioned(list(values.values()))

        self._delete(table, self._rows(table, is_theirs), _WORDS.get(table.name, table.name))
        if "who" in table.c:
            by_them = self._rows(table, lambda row: person.goes_by(row.who) and not is_theirs(row))
            self.counts["marks of what they did for others"] += len(by_them)
            self._change(update(table).values(who=ERASED), table, by_them)

    def _rows(self, table: Table, is_wanted: Callable[[AnyRow], bool]) -> list[dict[str, Any]]:
        """Their keys alone."""
        pages = self._database.pages(select(table), copying.rows_a_page(self._database, table))
        return [_key(table, row) for page in pages for row in page if is_wanted(row)]

    def _delete(self, table: Table, keys: list[dict[str, Any]], words: str) -> None:
        self.counts[words] += len(keys)
        self._change(delete(table), table, keys)

    def _redact(self, table: Table, row: AnyRow) -> bool:
        values = row._asdict()
        changed = {
            n: new for n, old in values.items() if (new := self._person.redacted(old)) != old
        }
        if self._person.goes_by(values.get("who")):
            changed["who"] = ERASED
        if changed:
            self._change(update(table).values(changed), table, [_key(table, row)])
        return bool(changed)

    def _change(self, statement: Any, table: Table, keys: list[dict[str, Any]]) -> None:
        if self._is_real:
            same = (column == bindparam(f"its_{column.name}") for column in table.primary_key)
            bound = [{f"its_{name}": value for name, value in key.items()} for key in keys]
            self._database.for_each(statement.where(*same), bound)


def _key(table: Table, row: AnyRow) -> dict[str, Any]:
    return {column.name: getattr(row, column.name) for column in table.primary_key}
