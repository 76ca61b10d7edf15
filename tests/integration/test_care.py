"""Backups, restores and erasures, on both databases."""

import gzip
import hashlib
import os
import shutil
import sqlite3
import threading
import time
import zipfile
from contextlib import ExitStack, closing

import pytest
from sqlalchemy import LargeBinary, Text, select

from postsift.engine.care import hosts, restore
from postsift.engine.care.person import ERASED, Person
from postsift.engine.errors import BusyStore
from postsift.engine.feedback.contacts import key_of
from postsift.engine.site import Site
from postsift.engine.site.lists import listed
from postsift.engine.state import StateFolder
from postsift.engine.store import accounts, audit, held, sieves, spool, tables
from postsift.engine.store.courier import Courier
from postsift.engine.store.databases import Databases
from postsift.engine.store.entries import Search
from postsift.engine.store.held import HeldSearch
from postsift.engine.store.schema import next_change
from postsift.engine.store.training_sets import Status, TrainingSets
from postsift.engine.training.examples import Labelled, example_of, kept_examples, packed
from tests.rigs.commands import run
from tests.rigs.common import NO_DNS, NO_SMTP, postsift, wait_for
from tests.rigs.daemon import Daemon, fate
from tests.rigs.mail import PITCH, SPAM_TEXT, gtube, mail

THEM, OTHER, SET = "quillon@example.org", "kim@example.org", "20260101-000000"
POLICY = """
site = { domains = ["example.org"], aliases = ["virtual"] }
actions.quarantine = 50
greylist.points = 50
"""


class Place:
    """A site's files and its database."""

    def __init__(self, folder, url=None):
        self.folder, self.state, self.policy = folder, folder / "state", folder / "policy.toml"
        self.url, self.databases = url, Databases(StateFolder(self.state), url)
        self.options = [f"--state={self.state}", f"--policy={self.policy}"]
        self.options += [f"--database={url}"] if url else []

    @property
    def site(self):
        return Site(self.databases, self.policy)

    def run(self, *arguments, **options):
        return run(*arguments, *self.options, **options)

    def learn(self, label, raw, *options):
        (self.folder / "message").write_bytes(raw)
        self.run("learn", label, self.folder / "message", *options)

    def serve(self, policy=""):
        return Daemon(self.folder, policy, *self.options[2:])

    def rows(self):
        with self.databases.site() as database:
            found = tables.metadata.sorted_tables
            return {t.name: sorted(map(tuple, database.rows(select(t))), key=repr) for t in found}

    def files(self):
        paths = [path for path in self.folder.rglob("*") if path.is_file()]
        return {str(path.relative_to(self.folder)): path.read_bytes() for path in paths}

    def add_set(self, *messages):
        with self.databases.shared() as shared:
            sets = TrainingSets(self.databases.state, shared)
            sets.add(SET, packed([example_of(Labelled("m", raw, False)) for raw in messages]))
            sets.mark(SET, Status.IN_USE)


def filled(place, usual_site):
    """With a row in every table, whatever tables there are."""
    shutil.copytree(usual_site / "models", place.state / "models")
    (place.folder / "lists").mkdir()
    (place.folder / "lists/block").write_text("bad.test\n")
    place.policy.write_text(f'origin.block_files = ["lists/block"]{NO_DNS}{NO_SMTP}')
    place.add_set(mail())
    with place.databases.site() as database:
        for table in set(tables.metadata.sorted_tables) - {
            tables.model_files,
            tables.training_sets,
        }:
            kinds = {Text: "Grüße", LargeBinary: b"\0\xff"}
            database.execute(
                table.insert().values({c: kinds.get(type(c.type), 7) for c in table.c})
            )
    return place


@pytest.fixture
def backed_up(tmp_path, usual_site):
    place = filled(Place(tmp_path / "old"), usual_site)
    place.run("backup", tmp_path / "backup")
    return place, tmp_path / "backup"


def resealed(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in change(members).items():
            archive.writestr(name, data)
        archive.comment = bytes(64)
    data = path.read_bytes()[:-64]
    path.write_bytes(data + hashlib.sha256(data).hexdigest().encode())


def test_all_comes_back_from_either_database_into_the_other(backed_up, tmp_path, postgres):
    first, file = backed_up
    shared, last = Place(tmp_path / "shared", postgres.new_database()), Place(tmp_path / "last")
    assert file.stat().st_mode & 0o777 == 0o600
    shared.run("restore", file)
    assert "--force" in shared.run("restore", file, status=1)
    shutil.rmtree(shared.state / "training")  # as on another of the site's hosts
    shared.run("backup", file)
    last.state.mkdir(parents=True)
    if os.geteuid() == 0:
        os.chown(last.state, 65534, 65534)
    last.run("restore", file)
    before, after = first.rows(), last.rows()
    assert set(before.pop("settings")) - set(after.pop("settings")) == {
        row for row in first.rows()["settings"] if row[0] == "identity"
    }
    assert before == after and sum(map(bool, after.values())) == len(after) - 2
    old, new = first.files(), last.files()
    assert {name for name in old | new if old.get(name) != new.get(name)} == {"state/postsift.db"}
    assert {path.stat().st_uid for path in last.state.rglob("*")} == {last.state.stat().st_uid}
    private = [last.state / "postsift.db", last.state / "training", *last.state.glob("training/*")]
    assert not any(path.stat().st_mode & 0o077 for path in private)


def test_a_backup_is_of_one_moment(databases, tmp_path):
    place, is_done = Place(tmp_path / "a", databases.url), threading.Event()
    place.state.mkdir(parents=True)
    place.policy.write_text(NO_DNS)

    def write():
        with place.databases.site() as database:
            while not is_done.wait(0.001):
                with database.transaction():
                    next_change(database)
                    spool.put(database, "kind", "", b"")
                    audit.add(database, audit.Actor("a"), "kind", "")

    (writer := threading.Thread(target=write)).start()
    try:
        wait_for(lambda: place.rows()["spool"], "the writer")
        place.run("backup", tmp_path / "backup")
    finally:
        is_done.set()
        writer.join()
    (new := Place(tmp_path / "b")).run("restore", tmp_path / "backup")
    rows = new.rows()
    assert len(rows["spool"]) == len(rows["audit"]) == int(dict(rows["settings"])["change"]) > 0


def with_trigger(members):
    with closing(sqlite3.connect(":memory:")) as database:
        database.deserialize(members["database.sqlite"])
        database.execute("CREATE TRIGGER t AFTER UPDATE ON settings BEGIN SELECT 1; END")
        return members | {"database.sqlite": database.serialize()}


def in_manifest(old, new):
    name = "postsift-backup.json"
    return lambda members: members | {name: members[name].replace(old, new)}


def test_an_unsound_archive_changes_nothing(backed_up):
    place, file = backed_up
    sound, before = file.read_bytes(), place.files()
    for data in (sound[:-1], sound[:5000], sound[:10] + bytes([sound[10] ^ 1]) + sound[11:], b""):
        file.write_bytes(data)
        said = place.run("restore", "--force", file, status=1)
        assert ("checksum" if data else "no backup") in said
    for change, fault in (
        (lambda m: m | {"../policy.toml": b""}, "no place"),
        (lambda m: m | {"training/../../x": b""}, "no place"),
        (lambda m: {n: d for n, d in m.items() if "sqlite" not in n}, "is missing"),
        (lambda m: m | {"database.sqlite": b"x" * 4096}, "not a database"),
        (lambda m: m | {"models/current": b"../../etc"}, "not the name of a model"),
        (lambda m: {n: b"" if "weights" in n else d for n, d in m.items()}, "weights"),
        (with_trigger, "not one of postsift's"),
        (in_manifest(b'"format": 1', b'"format": 2'), "format 2"),
        (in_manifest(b"lists/block", b"../x"), "no plain"),
    ):
        file.write_bytes(sound)
        resealed(file, change)
        assert fault in place.run("restore", "--force", file, status=1)
    assert place.files() == before
    assert "no backup" in place.run("backup", place.policy, status=1)


def test_files_outside_the_policys_folder_are_never_written(backed_up, tmp_path):
    _, file = backed_up
    resealed(file, in_manifest(b"old/lists/block", b"elsewhere/virtual"))
    said = Place(tmp_path / "new").run("restore", file)
    assert "not postsift's to write" in said and "will not start" in said
    assert not (tmp_path / "elsewhere").exists()


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_restore_that_fails_late_is_taken_back(backed_up, postgres, monkeypatch, is_shared):
    place, file = backed_up
    place = Place(place.folder, postgres.new_database() if is_shared else None)
    place.policy.write_text(NO_DNS)
    (place.folder / "lists/block").unlink()
    place.site.lists.keep([listed("block", "later.test", "", "admin")])
    before = place.rows(), place.files()
    monkeypatch.setattr(restore, "_give", lambda *_: os.mkdir("/"))
    place.run("restore", "--force", file, status=1)
    assert (place.rows(), place.files()) == before


def test_a_restore_and_the_daemon_keep_out_of_each_others_way(folder, tmp_path):
    place, file = Place(folder), tmp_path / "backup"
    with place.serve() as daemon:
        place.learn("spam", mail(PITCH))
        place.run("backup", file)
        place.learn("forget", mail(PITCH))
        assert "stop it first" in place.run("restore", "--force", file, status=1)
    place.databases.state.replaced.mkdir(parents=True)  # as a crash leaves it
    assert "restore is not finished" in postsift("serve", *place.options, status=1)
    (place.state / "postsift.db").write_bytes(b"damaged" * 1000)
    assert "--force" in place.run("restore", file, status=1)
    assert "1 correction" in place.run("restore", "--force", file)
    with place.serve() as daemon:
        wait_for(lambda: fate(daemon.send(mail(PITCH))) == "tag", "the correction")


@pytest.mark.parametrize(
    "text",
    [
        "Pat <PAT@Example.org>",
        "write to 'pat+shop@example.org'.",
        "https://a.test/?mail=pat%2Bx%40example.org&b",
        "https://a.test/u/pat@example.org/x",
        "to=3Dpat@example.org",
        "bounce-17-pat=example.org@lists.test",
        "SRS0=a1=b2=example.org=pat@forwarder.test",
        '"pat"@example.org',
        "to: pat@example.orghttps://a.test/",
    ],
)
def test_a_mention_is_found(text):
    person = Person.named(["pat@example.org"], "+")
    assert person.is_mentioned([{"a": text}]) and "pat" not in person.redacted(text).lower()[4:]
    assert ERASED in person.redacted(text)


def test_namesakes_are_left_alone():
    text = "mary.pat@example.org jo-pat@example.org pat@example.org.test pat@a.example.org pat"
    assert Person.named(["pat@example.org", "pat"], "+").redacted(text) == text


def traces(place):
    found = {n: gzip.decompress(d) if n.endswith(".gz") else d for n, d in place.files().items()}
    found = {name: data for name, data in found.items() if name.startswith("state/")}
    found["rows"] = repr(place.rows()).encode()
    return [n for n, data in found.items() if b"quillon" in data.lower() or b"q.alias" in data]


def live_with_them(place, daemon):
    to_both = f"Cc: {THEM}\n"
    sent = [
        daemon.send(mail(PITCH, author="Q <Quillon@example.org>"), to=[OTHER]),
        daemon.send(mail(), "quillon+shop@example.org", [OTHER]),
        daemon.send(mail(), to=["q.alias@example.org"]),
        daemon.send(mail(), THEM, ["friend@far.test"], login="Quillon"),
        daemon.send(mail(), OTHER, [THEM], login="kim"),
        daemon.send(gtube(headers=to_both), to=[THEM, OTHER], ip="10.0.0.1", lets_go=True),
        daemon.send(gtube(author=THEM), to=[OTHER], ip="10.0.0.1", lets_go=True),
        daemon.send(mail(f"Ask {THEM} about it", f"About {THEM}"), to=[OTHER]),
        daemon.send(gtube(), to=[THEM, "mary.q@example.org"]),
    ]
    assert [fate(each) for each in sent[5:7]] == ["quarantine"] * 2
    wait_for(lambda: len(place.site.history.search(Search(), 99)) == len(sent), "the history")
    wait_for(
        lambda: all(place.rows()[name] for name in ("sendings", "counters", "greylist")),
        "the figures",
    )
    place.run("learn", "spam", "--id=Q1")
    place.learn("ham", mail(SPAM_TEXT), "--user=quillon")
    place.learn("ham", mail("Lunch on Friday, and then the review"), f"--user={OTHER}")
    place.run("accounts", "suspend", "quillon")
    place.add_set(mail(), mail(author=THEM), mail(headers=to_both))
    entries = [
        ("block", THEM, OTHER, "a"),
        ("allow", "a.test", THEM, "a"),
        ("block", "b.test", "", THEM),
    ]
    place.site.lists.keep([listed(*each) for each in entries])
    with place.databases.site() as database:
        accounts.raise_alert(database, accounts.Alert("quillon", time.time(), "mx", "spam", "", ""))
        audit.add(database, audit.Actor("admin"), "suspend", "Suspended quillon.")
        spool.put(database, "other", "quillon", b"{}")
        database.execute(tables.digests.insert().values(recipient=THEM, due=1))


@pytest.mark.parametrize("is_shared", [False, True], ids=["sqlite", "postgres"])
def test_erasing_leaves_no_byte_and_takes_nobody_elses(folder, postgres, tmp_path, is_shared):
    url = postgres.new_database() if is_shared else None
    places = [Place(folder / name, url) for name in ("mx1", "mx2")[: 1 + is_shared]]
    place, last = places[0], places[-1]
    for each in places:
        each.folder.mkdir()
        (each.folder / "virtual").write_text(f"q.alias@example.org {THEM}\n")
    with ExitStack() as stack:
        daemon = stack.enter_context(place.serve(POLICY))
        live_with_them(place, daemon)
        wait_for(lambda: fate(daemon.send(mail(PITCH), to=["x@example.org"])) == "tag", "learning")
        if is_shared:  # this host is down meanwhile
            with last.serve(POLICY):
                wait_for(lambda: len(traces(last)) > 1, "the copies")
        place.run("backup", tmp_path / "backup")

        shown = place.run("erase", "Quillon+x@Example.org")
        assert "from or to them: 6" in shown and "virtual, line 1" in shown
        assert "Nothing was changed" in shown and len(traces(place)) > 1
        before = place.rows()
        assert "Erased." in place.run("erase", "--yes", THEM)
        assert traces(place) == []
        wait_for(
            lambda: fate(daemon.send(mail(PITCH), to=["x@example.org"])) != "tag", "forgetting"
        )
        if is_shared:
            stack.enter_context(last.serve(POLICY))
            wait_for(lambda: not traces(last), "the other host")
        assert "Nothing is kept" in place.run("erase", THEM)

        rows = place.rows()
        assert key_of(THEM) in {row[0] for row in set(before["contacts"]) - set(rows["contacts"])}
        assert 0 < len(set(before["greylist"]) & set(rows["greylist"])) < len(before["greylist"])
        assert [row[1] for row in rows["corrections"]] == [OTHER]
        assert [row[1] for row in rows["list_entries"]] == ["b.test"]
        assert not set(before["layers"]) & set(rows["layers"]) and rows["layers"]
        assert None in [row[-1] for row in rows["sieves"] if row[1] == sieves.TEXT]
        found = place.site.history.search(Search(recipient=OTHER), 99)
        assert [entry.queue_id for entry in found] == ["Q8", "Q6"]
        with place.databases.site() as database:
            (kept,) = held.find(database, HeldSearch(), 9)
            assert [copy.recipient for copy in kept.copies] == [OTHER]
            assert b"GTUBE" in held.data_of(database, kept.id).body
            sets = TrainingSets(place.databases.state, database if url else None)
            assert len(kept_examples(sets)) == 1
            if is_shared:
                database.connection.exec_driver_sql("CHECKPOINT")
                stored = postgres_files(database)
                assert OTHER.encode() in stored and b"quillon" not in stored
        if is_shared:  # a restore reaches the running hosts too
            last.site.lists.keep([listed("block", "sender.test", "", "admin")])
            wait_for(lambda: fate(daemon.send(mail())) == "reject", "the entry")
            Place(tmp_path / "mx3", url).run("restore", "--force", tmp_path / "backup")
            wait_for(lambda: fate(daemon.send(mail())) != "reject", "the restore")
            assert "sender.test" not in [each.entry for each in place.site.lists.kept()]


def postgres_files(database):
    files = "SELECT pg_read_binary_file(pg_relation_filepath(oid)) FROM pg_class WHERE relname = "
    read = database.connection.exec_driver_sql
    return b"".join(read(f"{files}'{name}'").scalar() for name in tables.metadata.tables)


def test_a_host_in_mid_round_cannot_bring_a_person_back(tmp_path):
    one, two = (Place(tmp_path / name, f"sqlite:///{tmp_path}/shared.db") for name in "ab")
    for place in (one, two):
        place.state.mkdir(parents=True)
        place.policy.write_text(NO_DNS)
    with two.databases.local() as local, two.databases.site() as shared:
        accounts.set_suspension(local, "quillon", True, "admin")
        (courier := Courier(print)).heed(local, shared, pytest.fail)
        one.run("erase", "--yes", "quillon")
        with pytest.raises(BusyStore):
            courier.exchange(local, shared)
        courier.heed(local, shared, lambda: hosts.obey(two.databases.state, local, shared))
        courier.exchange(local, shared)
        assert traces(two) == []


def test_a_stranger_is_not_the_user_of_that_name(tmp_path):
    place = Place(tmp_path)
    place.state.mkdir()
    place.policy.write_text(NO_DNS)
    place.run("accounts", "suspend", "pat")
    assert "erase pat too" in place.run("erase", "--yes", "pat@far.test")
    assert place.rows()["suspensions"]
    assert "not one address" in place.run("erase", "--yes", "*@far.test", status=1)
    place.run("erase", "--yes", "pat")
    assert not place.rows()["suspensions"]
