import json
import os
import random
import shutil
import signal
import socket
import sqlite3
import sys
import urllib.request
from contextlib import ExitStack, closing, suppress
from functools import partial

import pytest

from postsift.engine.state import StateFolder
from postsift.milter.client import packet
from tests.rigs import faulty
from tests.rigs.common import POSTSIFT, free_port, megabytes, postsift, wait_for
from tests.rigs.daemon import Daemon, fate
from tests.rigs.mail import SPAM_TEXT, gtube, mail, multipart, nested

FAULTY = [sys.executable, faulty.__file__]
PROGRAM = b'Content-Type: application/octet-stream; name="last.exe"\r\n\r\nAAAA'


def begin(client):
    client.mail("a@sender.test")
    client.rcpt("inbox@example.org")
    client.flush()


def is_replaced(daemon, workers):
    return daemon.workers() and not set(daemon.workers()) & set(workers)


def test_the_milter_and_check_give_the_same_score(folder):
    raw = mail(SPAM_TEXT, "a\n\tfolded subject", headers="Reply-To:b@gmail.com\n")
    checked = json.loads(postsift("check", "--json", "-", stdin=raw.replace(b"\r", b"")))
    with Daemon(folder) as daemon:
        logged = daemon.logged(daemon.send(raw))
    assert logged["score"] == round(checked["score"], 2)
    assert logged.keys() >= {"queue_id", "action", "stage", "time_ms"}


def test_a_log_line_stays_one_line(folder):
    with Daemon(folder, "", "--log-format=text") as daemon:
        daemon.send(gtube(), "a\n\x1b action=accept@b.test")
    (line,) = [line for line in daemon.log.read_text().split("\n") if "b.test" in line]
    assert line.startswith("queue_id=Q1 action=tag score=1000.0 stage=rule time_ms=")
    assert line.isprintable() and 'sender="a\\n\\u001b action=accept@b.test"' in line


@pytest.mark.parametrize("on_error", ["accept", "tempfail"])
@pytest.mark.parametrize("fault", ["raise", "dawdle"])
def test_a_failed_or_late_scan_follows_on_error(folder, fault, on_error):
    policy = f'[actions]\ndeadline = 1\non_error = "{on_error}"'
    with Daemon(folder, policy, command=FAULTY) as daemon:
        daemon.may_fail = True
        outcome = daemon.send(gtube(subject=fault, headers="X-Spam-Flag: YES\n"))
        assert (fate(outcome), daemon.logged(outcome)["stage"]) == (on_error, "error")
        assert fate(daemon.send(gtube())) == "tag"


def test_a_message_that_kills_workers_gets_through(folder):
    with Daemon(folder, command=FAULTY) as daemon:
        for _ in range(2):
            with pytest.raises(ConnectionError):
                daemon.send(mail(subject="die"))
        outcome = daemon.send(mail(subject="die"))
        assert (fate(outcome), daemon.logged(outcome)["stage"]) == ("accept", "error")
        assert fate(daemon.send(gtube())) == "tag"


@pytest.mark.parametrize(
    ("fault", "complaint"), [("freeze", "hangs"), ("stick", "is stuck"), ("grow", "has grown")]
)
def test_a_sick_worker_is_replaced(folder, fault, complaint):
    with Daemon(folder, "[actions]\ndeadline = 2", command=FAULTY) as daemon:
        daemon.may_fail, workers = True, daemon.workers()
        with suppress(ConnectionError):
            daemon.send(mail(subject=fault))
        wait_for(lambda: is_replaced(daemon, workers), "a new worker")
        assert complaint in daemon.log.read_text()
        assert fate(daemon.send(gtube())) == "tag"


def test_edits_reach_an_open_connection_and_bad_ones_do_not(folder):
    (folder / "list").touch()
    with Daemon(folder, '[origin]\nblock_files = ["list"]') as daemon, daemon.client() as client:

        def action():
            begin(client)
            return fate(client.send_message(gtube()))

        assert action() == "tag"
        (folder / "list").write_text("sender.test\n")
        wait_for(lambda: action() == "reject", "the list")
        daemon.write_policy("[actions]\nquarantine = 5")
        wait_for(lambda: action() == "quarantine", "the policy")
        daemon.write_policy("[actions]\nquarantin = false")
        wait_for(lambda: "did you mean quarantine" in daemon.log.read_text(), "the complaint")
        daemon.process.send_signal(signal.SIGHUP)
        wait_for(lambda: daemon.log.read_text().count("did you mean") == 2, "the second try")
        assert action() == "quarantine"


def test_a_new_model_lets_mail_in_flight_finish(folder, trained):
    with Daemon(folder) as daemon:
        before, workers = daemon.logged(daemon.send(mail()))["score"], daemon.workers()
        with daemon.client() as client:
            begin(client)
            shutil.copytree(
                StateFolder(trained).models, daemon.state / "models", dirs_exist_ok=True
            )
            wait_for(lambda: len(daemon.workers()) == 2, "a second worker")
            assert fate(client.send_message(gtube())) == "tag"
        wait_for(lambda: is_replaced(daemon, workers), "the old worker to leave")
        after = daemon.logged(daemon.send(mail()))["score"]
        (daemon.state / "models/current").write_text("missing\n")
        wait_for(lambda: "stays in use" in daemon.log.read_text(), "the complaint")
        assert before != after == daemon.logged(daemon.send(mail()))["score"]


@pytest.mark.parametrize("tcp", [False, True])
def test_stopping_lets_mail_in_flight_finish_and_keeps_nobody_waiting(folder, tcp):
    listen = f"inet:127.0.0.1:{free_port()}" if tcp else None
    with (
        Daemon(folder, listen=listen, workers=2) as daemon,
        daemon.client() as client,
        daemon.client(),
    ):
        begin(client)
        daemon.send(mail())
        daemon.process.terminate()
        wait_for(lambda: len(daemon.workers()) == 1, "the idle worker to leave")
        with pytest.raises((ConnectionError, FileNotFoundError)):
            daemon.client()
        assert fate(client.send_message(gtube())) == "tag"
        assert daemon.process.wait(30) == 0


def test_workers_leave_with_a_killed_supervisor_and_the_socket_is_taken_over(folder):
    with Daemon(folder) as daemon:
        assert "another daemon" in postsift("serve", f"--listen={daemon.address}", status=1)
        (worker,) = daemon.workers()
        daemon.process.kill()
        wait_for(lambda: not megabytes(worker, "status", "VmRSS"), "the worker to leave")
    with Daemon(folder) as daemon:
        assert fate(daemon.send(gtube())) == "tag"


def test_observing_changes_nothing(folder):
    policy = '[actions]\nobserve = true\nreject = 5\n[origin]\nblock = ["blocked.test"]'
    with Daemon(folder, policy) as daemon:
        forged = gtube(headers="X-Spam-Flag: NO\n")
        for raw, sender in ((forged, ""), (mail(), "a@blocked.test"), (nested(101), "")):
            outcome = daemon.send(raw, sender)
            assert outcome.message() == raw
            assert "WOULD_REJECT" in daemon.logged(outcome)["reasons"]


def test_a_100_mb_message_is_judged_whole_in_bounded_memory(folder):
    padding = b"Content-Type: application/pdf\r\n\r\n" + (b"A" * 78 + b"\r\n") * 1_250_000
    with Daemon(folder) as daemon:
        (worker,) = daemon.workers()
        before = megabytes(worker, "status", "VmHWM")
        outcome = daemon.send(multipart(mail(), padding, PROGRAM))
        assert "EXECUTABLE" in outcome.header("X-Spam-Status")[0]
        assert megabytes(worker, "status", "VmHWM") - before < 50


def test_a_full_disk_and_a_read_only_state_do_not_stop_filtering(folder):
    # Every write to a file then fails, the log's and the spool's too.
    with Daemon(
        folder,
        listen=f"inet:127.0.0.1:{free_port()}",
        command=["prlimit", "--fsize=300", *POSTSIFT],
    ) as daemon:
        daemon.state.chmod(0o555)
        for _ in range(5):
            assert fate(daemon.send(gtube() + b"padding\r\n" * 600_000)) == "tag"
        assert daemon.log.stat().st_size == 300


@pytest.mark.parametrize("tcp", [False, True])
def test_idle_and_broken_clients_harm_nobody(folder, tcp):
    listen = f"inet:127.0.0.1:{free_port()}" if tcp else None
    chance = random.Random(0)
    with Daemon(folder, listen=listen) as daemon, ExitStack() as clients:
        workers = daemon.workers()
        for _ in range(500):
            clients.enter_context(daemon.client()).flush()
        for _ in range(20):
            begin(clients.enter_context(daemon.client()))
        junk = [b"GET / HTTP/1.0\r\n\r\n", b"\xff" * 9, packet(b"B", b"x" * 99)[:50], packet(b"E")]
        for data in junk + [packet(chance.randbytes(1), chance.randbytes(40)) for _ in range(50)]:
            clients.enter_context(daemon.address.connect(5)).sendall(data)
        with daemon.client(helo="\udcff") as client:
            begin(client)
            assert fate(client.send_message(gtube())) == "tag"
        daemon.may_fail = True  # pymilter itself complains of that HELO
        assert daemon.workers() == workers


def fetch(port, path):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        return opener.open(f"http://127.0.0.1:{port}{path}", timeout=20).read().decode()
    except urllib.error.HTTPError as error:
        return f"{error.code} {error.read().decode()}"


def test_metrics_cover_all_workers_and_outlive_them(folder):
    page = partial(fetch, port := free_port())
    with Daemon(folder, "", f"--metrics=127.0.0.1:{port}", workers=2) as daemon:
        for _ in range(20):
            daemon.send(gtube())
        wait_for(lambda: "postsift_workers 2.0" in page("/metrics"))
        os.kill(daemon.workers()[-1], signal.SIGKILL)
        wait_for(lambda: "postsift_worker_replacements_total 1.0" in page("/metrics"))
        assert 'postsift_messages_total{action="tag",stage="rule"} 20.0' in page("/metrics")
        assert "postsift_scan_seconds_count 20.0" in page("/metrics")
        assert page("/health") == "ok\n"


def test_systemd_is_kept_informed(folder, monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(folder / "notify"))
        systemd.settimeout(20)
        (folder / "notify").chmod(0o777)
        monkeypatch.setenv("NOTIFY_SOCKET", str(folder / "notify"))
        with Daemon(folder):
            assert [systemd.recv(99) for _ in range(2)] == [b"READY=1", b"WATCHDOG=1"]


def test_health_and_metrics_tell_of_a_database_that_fails(folder):
    page = partial(fetch, port := free_port())
    (folder / "state").mkdir()
    (folder / "state/postsift.db").touch(0o600)
    with Daemon(folder, "", f"--metrics=127.0.0.1:{port}") as daemon:
        wait_for(lambda: page("/health").startswith("503 the database"), "the complaint")
        assert (page("/alive"), fate(daemon.send(gtube()))) == ("ok\n", "tag")
        assert 'postsift_database_failing{database="local"} 1.0' in page("/metrics")
        (folder / "state/postsift.db").unlink()
        wait_for(lambda: page("/health") == "ok\n", "health")


def test_a_fault_in_one_check_is_logged_and_counted(folder):
    page = partial(fetch, port := free_port())
    with Daemon(folder, "", f"--metrics=127.0.0.1:{port}", command=FAULTY) as daemon:
        daemon.may_fail = True
        outcome = daemon.send(mail(SPAM_TEXT, subject="fail one check"))
        assert fate(outcome) == "tag" and "CHECK_FAILED" in daemon.logged(outcome)["reasons"]
        assert "the check disguise failed" in daemon.log.read_text()
        assert "postsift_step_faults_total 1.0" in page("/metrics")


def test_mail_that_the_lists_decide_is_read_under_guard(folder):
    with Daemon(
        folder, 'origin.allow = ["203.0.113.9"]\nactions.deadline = 1', command=FAULTY
    ) as daemon:
        daemon.may_fail, workers = True, daemon.workers()
        assert daemon.logged(daemon.send(mail(subject="raise")))["reasons"] == "ALLOWED"
        with pytest.raises(ConnectionError):
            daemon.send(mail(subject="stick"))
        wait_for(lambda: is_replaced(daemon, workers), "a new worker")


@pytest.mark.parametrize("damaged", ["20300101-000000/weights.safetensors", "current"])
def test_a_damaged_model_does_not_keep_the_daemon_from_starting(folder, damaged):
    models = shutil.copytree(Daemon.usual_models, folder / "state/models")
    before = StateFolder(folder / "state").current_name()
    shutil.copytree(models / before, models / "20300101-000000")
    (models / "current").write_text(f"20300101-000000\n{before}\n")
    (models / damaged).write_bytes(b"\xffdamaged")
    with Daemon(folder) as daemon:
        assert fate(daemon.send(gtube())) == "tag"
        log = daemon.log.read_text()
    assert '"error"' in log and f"the model {'starter' if damaged == 'current' else before}" in log


def test_after_a_clean_stop_the_one_file_has_everything(folder):
    with Daemon(folder, workers=2) as daemon:
        for _ in range(10):
            daemon.send(mail())
    copy = shutil.copy(daemon.state / "postsift.db", folder / "copy.db")
    with closing(sqlite3.connect(copy)) as database:
        assert database.execute("SELECT count(*) FROM history").fetchone() == (10,)


@pytest.mark.parametrize("setting", ["text = false", "days = 0"])
def test_text_that_is_no_longer_wanted_leaves_the_disk(folder, setting):
    def is_on_disk():
        return any(b"marmalade" in file.read_bytes() for file in daemon.state.glob("*.db*"))

    with Daemon(folder, workers=2) as daemon:
        for number in range(60):
            daemon.send(mail("marmalade " * 9 * number, subject="marmalade"))
        wait_for(is_on_disk, "the history")
        daemon.write_policy(f"history.{setting}")
        wait_for(lambda: not is_on_disk(), "the text to go")
