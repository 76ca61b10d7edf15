"""Two hosts with their own state folders, and one PostgreSQL."""

import json
import shutil
import signal
import subprocess
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psycopg
import pytest
from sqlalchemy import text

from postsift.engine.state import StateFolder
from postsift.engine.store.databases import Databases
from tests.rigs.common import POSTSIFT, free_port, postsift, wait_for
from tests.rigs.daemon import Daemon, fate
from tests.rigs.mail import PITCH, gtube, mail
from tests.rigs.servers import PASSWORD, PgBouncer, Postgres
from tests.rigs.stand_in import NAME as STAND_IN


def start(stack, folder, name, url):
    (folder / name).mkdir(exist_ok=True)
    return stack.enter_context(
        Daemon(folder / name, f'history.host = "{name}"', f"--database={url}")
    )


@pytest.fixture
def site(folder, postgres):
    url = postgres.new_database()
    with ExitStack() as stack:
        yield url, start(stack, folder, "mx1", url), start(stack, folder, "mx2", url)


def on(host, url, *arguments, **options):
    return postsift(*arguments, f"--state={host.state}", env={"POSTSIFT_DATABASE": url}, **options)


def rows(host, url):
    return [
        json.loads(line)
        for line in on(host, url, "history", "--json", "--limit=999999").splitlines()
    ]


def test_one_history_and_one_set_of_corrections(site):
    url, one, two = site
    assert one.send(mail(PITCH)).queue_id == two.send(mail()).queue_id == "Q1"
    wait_for(lambda: len(rows(two, url)) == 2, "both rows")
    error = on(two, url, "learn", "spam", "--id=Q1", status=1)
    assert "several messages" in error and "mx1/@" in error and "mx2/@" in error
    on(two, url, "learn", "spam", "--id=mx1/Q1")
    wait_for(lambda: {fate(host.send(mail(PITCH))) for host in (one, two)} == {"tag"})
    on(one, url, "learn", "forget", "--id", rows(one, url)[-1]["id"])
    wait_for(lambda: {fate(host.send(mail(PITCH))) for host in (one, two)} == {"accept"})
    one.send(mail(headers="Message-ID: <asked@example.org>\n"), "pat@example.org", login="pat")
    reply = mail(headers="In-Reply-To: <asked@example.org>\n")
    wait_for(lambda: "REPLY" in two.logged(two.send(reply))["reasons"], "the credit")


def test_models_travel_with_their_checksum(site, labelled):
    url, one, two = site
    with (
        Databases(StateFolder(one.state), url).site() as database,
        database.training_lock() as is_held,
    ):
        assert is_held
        assert "on another host" in on(two, url, "train", *labelled[:2], status=1)
    on(one, url, "train", "--no-starter", *labelled[:2])
    name = StateFolder(one.state).current_name()
    wait_for(lambda: f"model {name} is now in use" in two.log.read_text(), "the model")
    assert f"{name}  in use     150 ham" in on(two, url, "sets", "list")
    on(two, url, "model", "rollback")
    for host in (one, two):
        wait_for(
            lambda log=host.log: f"model {STAND_IN} is now in use" in log.read_text(), "rollback"
        )

    StateFolder(two.state).remove_model(name)
    with Databases(StateFolder(one.state), url).site() as database:
        database.execute(text("UPDATE model_files SET data = data || 'x' WHERE file = 'lstm.onnx'"))
    on(one, url, "model", "use", name)
    wait_for(lambda: "fails its checksum" in two.log.read_text(), "the complaint")
    assert (StateFolder(two.state).current_name(), fate(two.send(gtube()))) == (STAND_IN, "tag")


def test_an_outage_under_load_loses_no_mail_and_no_row(folder):
    with ExitStack() as stack, ThreadPoolExecutor(2) as pool:
        postgres = stack.enter_context(Postgres(folder))
        url = postgres.new_database()
        hosts = [start(stack, folder, name, url) for name in ("mx1", "mx2")]
        on(hosts[0], url, "learn", "spam", stdin=mail(PITCH))
        wait_for(lambda: {fate(host.send(mail(PITCH))) for host in hosts} == {"tag"})
        done, sent = threading.Event(), [[], []]

        def keep_sending(host, fates):
            while not done.wait(0.002) and len(fates) < 20_000:
                fates.append(fate(host.send(mail(PITCH))))

        def more_mail_gets_through():
            counts = list(map(len, sent))
            wait_for(
                lambda: all(len(now) > then + 200 for now, then in zip(sent, counts, strict=True))
            )

        sending = [pool.submit(keep_sending, *pair) for pair in zip(hosts, sent, strict=True)]
        try:
            for _ in range(2):
                more_mail_gets_through()
                postgres.stop()
                more_mail_gets_through()
                assert "Learnt" not in on(hosts[0], url, "learn", "ham", stdin=mail(), status=1)
                postgres.start()
            more_mail_gets_through()
        finally:
            done.set()
        for future in sending:
            future.result()
        assert set(sent[0] + sent[1]) == {"tag"}
        expected = Counter(
            (host.folder.name, f"Q{n}") for host in hosts for n in range(1, next(host.queue_ids))
        )
        wait_for(
            lambda: Counter((r["host"], r["queue_id"]) for r in rows(hosts[0], url)) == expected,
            "the rows",
        )
        assert all(
            PASSWORD not in host.log.read_text() and "fails" in host.log.read_text()
            for host in hosts
        )

        # A host starts from its local copy while the database hangs.
        hosts[1].__exit__()
        postgres.process.send_signal(signal.SIGSTOP)
        stack.callback(postgres.process.send_signal, signal.SIGCONT)
        assert fate(start(stack, folder, "mx2", url).send(mail(PITCH))) == "tag"
        assert '"stage": "feedback"' in on(hosts[1], url, "check", "--json", "-", stdin=mail(PITCH))
        assert "timeout" in on(hosts[1], url, "learn", "ham", stdin=mail(), status=1)


def test_migrate_moves_everything(folder, postgres, trained):
    shutil.copytree(trained, folder / "state")
    with Daemon(folder) as single:
        for number in range(30):
            single.send(mail(f"Grüße {number}"))
        single.send(
            mail(headers="Message-ID: <asked@example.org>\n"), "pat@example.org", login="pat"
        )
    on(single, "", "learn", "spam", "--id=Q3", "--user=pat")
    url = postgres.new_database()
    for _ in range(2):
        assert "31 verdicts, 1 corrections and 1 models" in on(single, url, "migrate")
    with (
        Databases(StateFolder(single.state)).site() as own,
        Databases(StateFolder(single.state), url).site() as shared,
    ):
        tables = [
            "* FROM history",
            "* FROM extracts",
            "* FROM sizes",
            "* FROM recipients",
            "hash, time FROM contacts",
        ]
        for table in (*tables, "digest, person, is_spam, time, sketch, lesson FROM corrections"):
            query = f"SELECT {table} ORDER BY 1"
            assert own.rows(text(query)) == shared.rows(text(query)) != []
    with ExitStack() as stack:
        other = start(stack, folder, "mx2", url)
        wait_for(
            lambda: f"model {StateFolder(trained).current_name()} is now" in other.log.read_text()
        )


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://postsift:{password}x@127.0.0.1:{port}/postgres",
        "postgresql://postsift:{password}@127.0.0.1:{closed}/postgres",
        "postgresql://postsift:{password}%zz@127.0.0.1:{port}/postgres",
        "postgresql://postsift:a@{password}@127.0.0.1:{port}/postgres",
        "postgresql://postsift:{password}/a@127.0.0.1:{port}/postgres",
        "postgresql://127.0.0.1:{port}/postgres?password={password}&odd=1",
        "postgresql://postsift:{password}@[::1:{port}/postgres",
        "postgresql://127.0.0.1:{port}/postgres?password=a&{password}",
        "postgresql:///postgres?host=127.0.0.1&port={closed}&password=a@{password}",
        "postgresql://postsift:a?{password}@127.0.0.1:{port}/postgres",
        "mysql://postsift:{password}@127.0.0.1:{port}/postgres",
    ],
)
def test_no_error_shows_the_password(postgres, url):
    url = url.format(password=PASSWORD, port=postgres.port, closed=free_port())
    error = postsift("history", f"--database={url}", status=1)
    assert error.startswith("error: ") and PASSWORD not in error


def test_the_password_can_stay_off_the_command_line(postgres, tmp_path):
    (tmp_path / "pgpass").write_text(f"*:*:*:postsift:{PASSWORD}\n")
    (tmp_path / "pgpass").chmod(0o600)
    url = postgres.new_database().replace(f":{PASSWORD}", "")
    command = [*POSTSIFT, "history", f"--database={url}"]
    assert subprocess.run(command, capture_output=True).returncode == 1
    postsift(*command[3:], env={"PGPASSFILE": str(tmp_path / "pgpass")})


def test_a_database_that_is_not_utf8_is_refused_with_the_remedy(postgres):
    with psycopg.connect(postgres.url("postgres"), autocommit=True) as connection:
        connection.execute("CREATE DATABASE latin ENCODING LATIN1 LOCALE 'C' TEMPLATE template0")
    error = postsift("history", f"--database={postgres.url('latin')}", status=1)
    assert "its encoding is LATIN1" in error and "createdb" in error


def test_behind_pgbouncer_in_transaction_mode(folder, postgres):
    with ExitStack() as stack:
        url = stack.enter_context(PgBouncer(folder, postgres)).url(postgres.new_database())
        hosts = [start(stack, folder, name, url) for name in ("mx1", "mx2")]
        for count in range(1, 9):
            for host in hosts:
                host.send(mail())
            wait_for(lambda count=count: len(rows(hosts[0], url)) == 2 * count, "the rows")
        assert not any("fails" in host.log.read_text() for host in hosts)
        for _ in range(5):
            with (
                Databases(StateFolder(folder), url).site() as database,
                database.training_lock() as first,
                database.training_lock() as second,
            ):
                assert (first, second) == (True, False)
