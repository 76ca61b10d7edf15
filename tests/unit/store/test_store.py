"""Each test runs on SQLite and on PostgreSQL."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from postsift.engine.feedback.feedback import Feedback
from postsift.engine.feedback.lesson import read_lesson
from postsift.engine.settings.policy import Policy
from postsift.engine.settings.sections import History
from postsift.engine.store import corrections, history, schema
from postsift.engine.store.database import StoreError
from postsift.engine.store.entries import entry_of, first_id_at
from postsift.engine.store.history import Search
from postsift.engine.verdict import Envelope
from tests.rigs.mail import PITCH, gtube, mail


@pytest.fixture
def database(databases):
    with databases.site() as opened:
        yield opened


@pytest.fixture
def record(judge):
    def record(raw=None, age=0.0, queue_id="Q", policy=None, **envelope):
        verdict = judge(raw or mail(), **envelope)
        made = entry_of(Envelope(**envelope), verdict, queue_id, policy or Policy())
        return made._replace(id=first_id_at(time.time() - age))

    return record


def add(database, *records):
    with database.transaction():
        history.add_records(database, records)


def everything(database):
    return [record for page in history.pages(database, Search()) for record in page]


def test_a_record_comes_back_whole_and_once(database, record):
    raw = mail("Grüße '; DROP TABLE history; --\n%s {x} ?", "你好 100%", "Pat <A@b.test>")
    stored = record(raw, sender="S@b.test", recipients=("a@example.org", "b@example.org"))
    add(database, stored)
    history.copy_records(database, [stored])
    assert everything(database) == [stored]
    assert stored.text.lesson == read_lesson(raw, "")


def test_nul_bytes_cost_no_batch(database, record):
    raw = mail("a\0b", "c\0d", "e\0@b.test")
    add(database, record(raw, sender="f\0@b.test", helo="\0"))
    assert everything(database)[0].text.lesson.digest == read_lesson(raw, "").digest


@pytest.mark.parametrize(
    ("search", "found"),
    [
        (Search(), "CBA"),
        (Search(sender="BULK"), "CB"),
        (Search(recipient="pat_"), "A"),
        (Search(action="tag"), "C"),
        (Search(text="GARDEN bench"), "B"),
        (Search(text="100%"), "A"),
        (Search(text="%"), "A"),
        (Search(queue_id="B"), "B"),
        (Search(host="elsewhere"), ""),
        (Search(sender="bulk", action="accept"), "B"),
    ],
)
def test_search(database, record, search, found):
    add(
        database,
        record(mail(subject="100% done"), 300, "A", recipients=("pat_x@example.org",)),
        record(mail(PITCH), 200, "B", sender="a@bulk.test", recipients=("patsy@example.org",)),
        record(gtube(author="x@bulk.test"), 100, "C"),
    )
    assert "".join(each.queue_id for each in history.latest(database, search, 9)) == found
    span = Search(since=first_id_at(time.time() - 250), until=first_id_at(time.time() - 150))
    assert history.count_actions(database, span, ["accept", "tag"]) == [1, 0]


def test_pruning_by_age_size_and_text(database, record):
    one = record(mail(PITCH * 12))
    ages = [8 * 86400, *range(60_000, 0, -60)]
    add(database, *(one._replace(id=first_id_at(time.time() - age)) for age in ages))
    history.prune(database, History())
    assert [bool(each.text) for each in everything(database)] == [True] * 1000
    history.prune(database, History(megabytes=2))
    has_text = [bool(each.text) for each in everything(database)]
    assert len(has_text) == 1000 and has_text == sorted(has_text) and 100 < sum(has_text) < 500
    history.prune(database, History(text=False))
    assert not any(each.text or each.subject for each in everything(database))
    history.prune(database, History(megabytes=0.2))
    assert 100 < len(everything(database)) < 600
    history.prune(database, History(days=0))
    assert everything(database) == []


def test_no_text_is_kept_on_request_or_of_outgoing_mail(record):
    private = record(policy=Policy(history=History(text=False)))
    outgoing = record(login="pat", sender="pat@example.org", recipients=("a@b.test",))
    assert (private.text, private.subject, outgoing.text, outgoing.subject) == (None, "", None, "")
    assert len(outgoing.contacts) == 2


def test_learning_counts_once_replaces_and_forgets(database, starter):
    lesson, feedback, labels = read_lesson(mail(PITCH), ""), Feedback(), []
    for is_spam, changed in ((True, 1), (True, 0), (False, 1), (None, 1), (None, 0)):
        assert corrections.learn(database, [lesson, lesson], "", is_spam, starter) == changed
        feedback = corrections.caught_up(feedback, database)
        assert feedback.corrections == corrections.caught_up(Feedback(), database).corrections
        labels.append([each.is_spam for each in feedback.corrections.values()])
    assert labels == [[True], [True], [False], [], []]
    assert database.query("SELECT sketch, lesson FROM corrections") == [(None, None)]


def test_writers_at_once_lose_nothing(databases, starter):
    def learn(number):
        with databases.site() as database:
            corrections.learn(
                database, [read_lesson(mail(f"text {number}"), "")], "", True, starter
            )

    feedback = Feedback()
    with ThreadPoolExecutor(6) as pool:
        learning = [pool.submit(learn, number) for number in range(30)]
        with databases.site() as reader:
            for each in learning:
                each.result()
                feedback = corrections.caught_up(feedback, reader)
    assert len(feedback.corrections) == 30


def test_migrations_run_in_order_and_a_newer_format_is_refused(databases, record, monkeypatch):
    with databases.site() as database:
        add(database, stored := record())
    with monkeypatch.context() as later:
        later.setattr(schema, "MIGRATIONS", (*schema.MIGRATIONS, ("CREATE TABLE later (a TEXT)",)))
        with databases.site() as database:
            assert (everything(database), database.query("SELECT * FROM later")) == ([stored], [])
    with pytest.raises(StoreError, match="upgrade postsift"):
        databases.site()
