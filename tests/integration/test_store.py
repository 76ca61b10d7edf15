"""Each test runs on SQLite and on PostgreSQL."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import msgspec
import pytest
from sqlalchemy import event, select

from postsift.engine.counters import Counters
from postsift.engine.errors import StoreError
from postsift.engine.feedback import contacts
from postsift.engine.feedback import lesson as lessons
from postsift.engine.feedback.feedback import Feedback
from postsift.engine.feedback.lesson import read_lesson
from postsift.engine.mail.message import read_head
from postsift.engine.settings.policy import Policy
from postsift.engine.settings.sections import History
from postsift.engine.state import StateFolder
from postsift.engine.store import (
    corrections,
    counters,
    history,
    retention,
    schema,
    sieves,
    spool,
    tables,
    writer,
)
from postsift.engine.store.catching_up import caught_up
from postsift.engine.store.courier import copy_changes
from postsift.engine.store.databases import Databases
from postsift.engine.store.entries import Search, first_id_at
from postsift.engine.store.recording import entry_of
from postsift.engine.verdict import Envelope
from tests.rigs.mail import PITCH, VARIANT, gtube, mail, multipart


@pytest.fixture
def database(databases):
    with databases.site() as opened:
        yield opened


@pytest.fixture
def entry(judge):
    def entry(raw=None, age=0.0, queue_id="Q", policy=None, **envelope):
        verdict = judge(raw or mail(), **envelope)
        made = entry_of(Envelope(**envelope), verdict, queue_id, policy or Policy())
        return made._replace(id=first_id_at(time.time() - age))

    return entry


def add(database, *records):
    with database.transaction():
        history.add_entries(database, records)


def everything(database):
    return [entry for page in history.pages(database, Search()) for entry in page]


def test_an_entry_comes_back_whole_and_once(database, entry):
    raw = mail("Grüße '; DROP TABLE history; --\n%s {x} ?", "你好 100%", "Pat <A@b.test>")
    stored = entry(raw, sender="S@b.test", recipients=("a@example.org", "b@example.org"))
    add(database, stored)
    history.copy_entries(database, [stored])
    assert everything(database) == [stored]
    assert stored.text.lesson == read_lesson(raw, "")


def test_nul_bytes_cost_no_batch(database, entry):
    raw = mail("a\0b", "c\0d", "e\0@b.test")
    add(database, entry(raw, sender="f\0@b.test", helo="\0"))
    assert everything(database)[0].text.lesson.digest == read_lesson(raw, "").digest


@pytest.mark.parametrize(
    ("search", "found"),
    [
        (Search(), "CBA"),
        (Search(sender="BULK"), "CB"),
        (Search(recipient="pat_"), "A"),
        (Search(address="patsy@example.org"), "B"),
        (Search(address="atsy@example.org"), ""),
        (Search(action="tag"), "C"),
        (Search(text="GARDEN bench"), "B"),
        (Search(text="100%"), "A"),
        (Search(text="%"), "A"),
        (Search(queue_id="B"), "B"),
        (Search(host="elsewhere"), ""),
        (Search(sender="bulk", action="accept"), "B"),
    ],
)
def test_search(database, entry, search, found):
    add(
        database,
        entry(mail(subject="100% done"), 300, "A", recipients=("pat_x@example.org",)),
        entry(mail(PITCH), 200, "B", sender="a@bulk.test", recipients=("patsy@example.org",)),
        entry(gtube(author="x@bulk.test"), 100, "C"),
    )
    assert "".join(each.queue_id for each in history.latest(database, search, 9)) == found
    span = Search(since=first_id_at(time.time() - 250), until=first_id_at(time.time() - 150))
    assert history.count_actions(database, span, ["accept", "tag"]) == [1, 0]


def test_sieves_stop_nothing_that_is_there_and_pass_little_else(database, entry):
    chance, entries = random.Random(0), []

    def words(count):
        return " ".join("".join(chance.choices("abcdeFGHIJäöü日", k=7)) for _ in range(count))

    for number in range(400):
        age = chance.randrange(9000) if number % 40 == 0 else 9000 - 20 * number
        sender = f"{words(1)}@b.test"
        entries.append(entry(mail(words(90), words(9)), age, str(number), sender=sender))
    rest = iter(entries)
    while batch := list(islice(rest, chance.randint(1, 30))):
        add(database, *batch)
    entries.sort(reverse=True)
    for one in chance.sample(entries, 60):
        at, size = chance.randrange(40), chance.randint(1, 20)
        text = chance.choice([one.subject, one.text.lesson.extract.text])[at : at + size].lower()
        texts = (f"{each.subject}|{each.text.lesson.extract.text}".lower() for each in entries)
        holding = [each for each, its in zip(entries, texts, strict=True) if text in its]
        found = history.latest(database, Search(text=text), 20)
        assert [each.id for each in found] == [each.id for each in holding[:20]]
        assert history.latest(database, Search(sender=one.sender), 20) == [one._replace(text=None)]
    absent = [sieves.Wanted(kind, ["nobody says this"]) for kind in (sieves.FIELDS, sieves.TEXT)]
    assert sieves.spans(database, (0, Search().until), absent) == []


def test_no_sieve_outlasts_its_text(database, entry):
    add(database, entry(mail(PITCH, "A secret subject"), 100, "A", sender="a@bulk.test"))
    retention.prune(database, History(text=False))
    assert not any(row.bits for row in database.rows(select(tables.sieves)))
    assert [each.queue_id for each in history.latest(database, Search(sender="bulk"), 9)] == ["A"]


def test_pruning_by_age_size_and_text(database, entry):
    one = entry(mail(PITCH * 12))
    ages = [8 * 86400, *range(60_000, 0, -60)]
    add(database, *(one._replace(id=first_id_at(time.time() - age)) for age in ages))
    retention.prune(database, History())
    assert [bool(each.text) for each in everything(database)] == [True] * 1000
    retention.prune(database, History(megabytes=2))
    has_text = [bool(each.text) for each in everything(database)]
    assert len(has_text) == 1000 and has_text == sorted(has_text) and 100 < sum(has_text) < 500
    retention.prune(database, History(text=False))
    assert not any(each.text or each.subject for each in everything(database))
    retention.prune(database, History(megabytes=0.2))
    size = sum(row.history for row in database.rows(select(tables.sizes)))
    assert 180_000 < size <= 200_000 and 200 < size / len(everything(database)) < 500
    retention.prune(database, History(days=0))
    assert everything(database) == []


def test_no_text_is_kept_on_request_or_of_outgoing_mail(entry):
    private = entry(policy=Policy(history=History(text=False)))
    outgoing = entry(login="pat", sender="pat@example.org", recipients=("a@b.test",))
    assert (private.text, private.subject, outgoing.text, outgoing.subject) == (None, "", None, "")
    hashes, reply = set(outgoing.contacts), read_head(b"In-Reply-To: <1@sender.test>\n\n")
    assert contacts.was_written_to(hashes, "a@b.test") and contacts.is_reply(hashes, reply)
    assert not contacts.was_written_to(hashes, "c@b.test") and private.contacts == ()


def test_learning_counts_once_replaces_and_forgets(database, stand_in):
    lesson, feedback, labels = read_lesson(mail(PITCH), ""), Feedback(), []
    for is_spam, changed in ((True, 1), (True, 0), (False, 1), (None, 1), (None, 0)):
        assert corrections.learn(database, [lesson, lesson], "", is_spam, stand_in) == changed
        feedback = caught_up(feedback, database)
        assert [*feedback.corrections()] == [*caught_up(Feedback(), database).corrections()]
        labels.append([each.is_spam for each in feedback.corrections()])
    assert labels == [[True], [True], [False], [], []]
    assert database.rows(select(tables.corrections.c["sketch", "lesson"])) == [(None, None)]


def test_writers_at_once_lose_nothing(databases, stand_in):
    def learn(number):
        with databases.site() as database:
            corrections.learn(
                database, [read_lesson(mail(f"text {number}"), "")], "", True, stand_in
            )

    feedback = Feedback()
    with ThreadPoolExecutor(6) as pool:
        learning = [pool.submit(learn, number) for number in range(30)]
        with databases.site() as reader:
            for each in learning:
                each.result()
                feedback = caught_up(feedback, reader)
    assert len([*feedback.corrections()]) == 30


def test_a_newer_format_is_refused(databases):
    with databases.site() as database:
        schema.set_setting(database, "version", str(tables.FORMAT + 1))
    with pytest.raises(StoreError, match="upgrade postsift"):
        databases.site()


def test_no_statement_is_too_new_for_sqlite_3_34(database, entry, stand_in):
    statements = []
    event.listen(database.connection, "before_cursor_execute", lambda *a: statements.append(a[2]))
    corrections.learn(database, [read_lesson(mail(), "")], "", True, stand_in)
    batch = writer.HistoryWriter(pytest.fail)
    batch.add(entry(login="pat", sender="pat@example.org", recipients=("a@b.test",)))
    batch.write(database, History())
    assert any("contacts" in each for each in statements)
    assert [each for each in statements if "RETURNING" in each] == []


def test_an_entry_that_cannot_be_stored_costs_only_itself(database, entry):
    dropped = []
    batch = writer.HistoryWriter(dropped.append)
    for number, sender in enumerate(["a@b.test", "\udcff@b.test", "c@b.test", "d@b.test"]):
        batch.add(entry(age=9 - number, queue_id=str(number), sender=sender))
    batch.write(database, History())
    assert ([each.queue_id for each in everything(database)], dropped) == (["0", "2", "3"], [1])
    assert not batch.waiting


def test_verdicts_that_find_no_room_are_counted(entry, monkeypatch):
    monkeypatch.setattr(writer, "MOST_WAITING", 2)
    dropped = []
    batch = writer.HistoryWriter(dropped.append)
    for _ in range(5):
        batch.add(entry())
    assert (len(batch.waiting), sum(dropped)) == (2, 3)


def test_wiping_text_covers_reasons_that_quote_mail(database, entry):
    program = b'Content-Type: application/octet-stream; name="secret.exe"\r\n\r\nAAAA'
    add(database, entry(multipart(mail(), program)))
    assert "secret" in str(everything(database)[0].details)
    retention.prune(database, History(text=False))
    assert "secret" not in str(everything(database)) and "EXECUTABLE" in str(everything(database))


def test_a_shared_history_keeps_what_any_host_wants(database, entry):
    add(database, *(entry(age=days * 86400)._replace(host="old") for days in (20, 40)))
    add(database, entry(age=60)._replace(host="new"))
    retention.prune(database, History(days=30), "old")
    retention.prune(database, History(text=False), "new")
    kept = [(each.host, bool(each.text), each.subject) for each in everything(database)]
    assert kept == [("old", True, "Notes"), ("new", False, "")]
    retention.prune(database, History(days=7), "old")
    assert [each.host for each in everything(database)] == ["new"]


def test_a_clock_that_jumps_wipes_nothing_and_time_still_passes(database, entry, monkeypatch):
    add(database, entry(age=60))
    now = time.time() + 30 * 86400
    monkeypatch.setattr(time, "time", lambda: now)
    for _ in range(3):
        retention.prune(database, History(days=0.05))
        now += 30
    assert len(everything(database)) == 1
    for _ in range(8):
        retention.prune(database, History(days=0.05))
        now += 600
    assert everything(database) == [] and retention.steady_time(database) == now


def test_old_contacts_are_neither_read_nor_kept(database):
    rows = [{"hash": days, "time": time.time() - days * 86400} for days in (179, 181)]
    corrections.put_contacts(database, rows, 1)
    assert corrections.current_contacts(database) == {179}
    retention.prune(database, History())
    assert database.rows(select(tables.contacts.c.hash)) == [(179,)]


def test_outdated_sketches_are_made_again(database, stand_in, judge, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(lessons, "SKETCH_VERSION", 0)
        earlier.setattr(lessons, "phrases", lambda extract, found: found.sequence[:0])
        corrections.learn(database, [read_lesson(mail(PITCH), "")], "", True, stand_in)
    feedback = caught_up(Feedback(), database)
    assert judge(mail(VARIANT), feedback=feedback).stage == "feedback"


def test_a_correction_is_found_when_its_message_is_now_read_otherwise(database, stand_in):
    old = msgspec.structs.replace(read_lesson(mail(PITCH), ""), version=1)
    corrections.learn(database, [old], "", True, stand_in)
    for text, changed in (("Another text under the same header", 0), (PITCH + "footer", 1)):
        assert (
            corrections.learn(database, [read_lesson(mail(text), "")], "", None, stand_in)
            == changed
        )
    assert list(corrections.lessons(database)) == []


def test_counters_add_up_over_workers_and_hosts_and_expire(database, tmp_path, monkeypatch):
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now)
    (tmp_path / "other").mkdir()
    workers = [Counters() for _ in range(3)]
    with Databases(StateFolder(tmp_path / "other")).local() as elsewhere:
        places = [(database, "mx1"), (database, "mx1"), (elsewhere, "mx2")]
        assert [each.add("pat", 60, n) for n, each in enumerate(workers, 1)] == [1, 2, 3]
        for _ in range(2):
            for worker, (place, host) in zip(workers, places, strict=True):
                counters.exchange(place, worker, host, schema.START)
            copy_changes(database, elsewhere, schema.START)
            copy_changes(elsewhere, database, schema.START)
    assert [(each.get("pat", 60), each.get("sam", 60)) for each in workers] == [(6, 0)] * 3
    now += 62
    retention.prune(database, History())
    assert (workers[0].get("pat", 60), database.rows(select(tables.counters))) == (0, [])


def test_the_spool_gives_each_item_to_one_taker_until_it_is_due_again(databases):
    with databases.site() as database:
        names = {spool.put(database, "held", f"about {n}", b"\0\xff" * n) for n in range(20)}
        spool.put(database, "held", "later", b"", due=time.time() + 999)
        spool.put(database, "other", "", b"")

    def take_all(_):
        with databases.site() as database:
            return list(iter(lambda: spool.take(database, "held", 999), None))

    with ThreadPoolExecutor(4) as pool:
        taken = [item for items in pool.map(take_all, range(4)) for item in items]
    assert sorted(item.id for item in taken) == sorted(names)
    assert all(item.data == b"\0\xff" * int(item.about.split()[1]) for item in taken)
    with databases.site() as database:
        assert [spool.take(database, "other", 0).tries for _ in range(2)] == [1, 2]
        assert [spool.remove(database, taken[0].id) for _ in range(2)] == [True, False]
        assert spool.get(database, taken[0].id) is None
