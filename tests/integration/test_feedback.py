import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from postsift.engine.content.extract import Extract
from postsift.engine.state import StateFolder
from postsift.engine.store.training_sets import TrainingSets
from postsift.engine.training import retrain
from postsift.engine.training.examples import Example, kept_examples
from tests.rigs.common import POSTSIFT, ROOT, postsift, wait_for
from tests.rigs.daemon import Daemon, fate
from tests.rigs.mail import (
    HAM_TEXT,
    PITCH,
    SPAM_TEXT,
    VARIANT,
    gtube,
    mail,
    multipart,
    write_mbox,
)


def history(daemon, *options, rows=1):
    def lines():
        found = postsift("history", "--json", f"--state={daemon.state}", *options).splitlines()
        return [json.loads(line) for line in found] if len(found) >= rows else None

    return wait_for(lines, "the history")


def test_learn_from_history_reaches_every_worker_and_check(folder):
    with Daemon(folder, workers=2) as daemon:
        site = f"--state={daemon.state}"

        def score():
            return json.loads(postsift("check", "--json", site, "-", stdin=mail(VARIANT)))["score"]

        def all_say(action):
            return {fate(daemon.send(mail(VARIANT))) for _ in range(20)} == {action}

        before, sent = score(), daemon.send(mail(PITCH, "a\x1b[2J pitch"))
        (row,) = history(daemon)
        assert (row["queue_id"], row["message_id"]) == (sent.queue_id, "<1@sender.test>")
        explained = postsift("history", site, "--id", sent.queue_id)
        assert "garden benches" in explained and "\x1b" not in explained
        flagged = daemon.send(mail(SPAM_TEXT))
        history(daemon, rows=2)
        assert "Words  beneficiary +" in postsift("history", site, "--id", flagged.queue_id)
        assert "Learnt 1 as spam" in postsift("learn", "spam", site, "--id", sent.queue_id)
        wait_for(lambda: all_say("tag"), "the correction")
        assert score() > 5
        # The delivered copy is the same message.
        assert "1 had that label" in postsift("learn", "spam", site, stdin=sent.message())
        assert "Forgot 1" in postsift("learn", "forget", site, stdin=sent.message())
        wait_for(lambda: all_say("accept"), "the correction to go")
        assert score() == before
        assert "no NOPE in the history" in postsift("learn", "ham", site, "--id=NOPE", status=1)


def test_root_leaves_the_state_to_the_service_and_a_correction_survives_a_crash(folder):
    with Daemon(folder) as daemon:
        postsift("learn", "spam", f"--state={daemon.state}", stdin=mail(PITCH))
        postsift("model", "use", "starter", f"--state={daemon.state}")
        daemon.send(mail())
        history(daemon)
        for pid in (*daemon.workers(), daemon.process.pid):
            os.kill(pid, 9)
    assert {path.stat().st_uid for path in daemon.state.rglob("*")} == {daemon.state.stat().st_uid}
    assert {path.stat().st_mode & 0o777 for path in daemon.state.glob("*.db*")} == {0o600}
    with Daemon(folder) as daemon:
        assert fate(daemon.send(mail(PITCH))) == "tag"


def test_a_locked_or_damaged_database_stops_no_mail(folder):
    with Daemon(folder) as daemon:
        daemon.send(mail())
        history(daemon)
        with closing(sqlite3.connect(daemon.state / "postsift.db")) as blocker:
            blocker.execute("BEGIN EXCLUSIVE")
            assert fate(daemon.send(gtube())) == "tag"
            wait_for(lambda: "locked" in daemon.log.read_text(), "the complaint")
        assert [row["action"] for row in history(daemon, rows=2)] == ["tag", "accept"]
    for file in daemon.state.glob("postsift.db*"):
        file.write_bytes(b"damaged" * 1000)
    with Daemon(folder) as daemon:
        assert fate(daemon.send(gtube())) == "tag"
    assert "not a database" in postsift(
        "learn", "spam", f"--state={daemon.state}", stdin=mail(), status=1
    )


def test_a_database_file_that_is_replaced_is_followed(folder):
    with Daemon(folder) as daemon:
        daemon.send(mail())
        history(daemon)
        for file in daemon.state.glob("postsift.db*"):
            file.unlink()
        postsift("learn", "spam", f"--state={daemon.state}", stdin=mail(PITCH))
        wait_for(lambda: fate(daemon.send(mail(PITCH))) == "tag", "the correction")
        history(daemon, "--action=tag")


def test_the_admin_sees_and_undoes_users_corrections(tmp_path):
    site = f"--state={tmp_path}"
    for user in ("Pat@Example.org", "sam"):
        postsift("learn", "spam", f"--user={user}", site, stdin=mail(PITCH))
    assert "--user" in postsift("learn", "spam", "--user=<>", site, stdin=mail(), status=2)
    listed = list(
        map(json.loads, postsift("history", "--corrections", "--json", site).splitlines())
    )
    assert [(each["user"], each["label"]) for each in listed] == [
        ("sam", "spam"),
        ("pat@example.org", "spam"),
    ]
    assert "pat@example.org, sam" in postsift("learn", "forget", site, stdin=mail(PITCH))
    assert "Forgot 2" in postsift("learn", "forget", "--all-users", "--id", listed[0]["id"], site)
    assert postsift("history", "--corrections", site) == ""


def test_summary_and_preview_on_history(folder):
    with Daemon(folder, '[origin]\nallow = ["192.0.2.1"]') as daemon:
        daemon.send(gtube())
        daemon.send(mail(PITCH), "pest@bulk.test")
        allowed = daemon.send(mail(SPAM_TEXT), ip="192.0.2.1")
        daemon.send(mail(), "a@other.test")
        history(daemon, rows=4)
    days = history(daemon, "--summary")
    assert [sum(day[action] for day in days) for action in ("accept", "tag")] == [3, 1]
    assert [row["sender"] for row in history(daemon, "--since=5m", "--text=benches")] == [
        "pest@bulk.test"
    ]
    (folder / "new.toml").write_text('actions.reject = 500\norigin.block = ["bulk.test"]')
    site = [f"--state={daemon.state}", f"--policy={daemon.policy}"]
    *changes, total = postsift("policy", "preview", folder / "new.toml", *site).splitlines()
    assert [line.split("  ")[0] for line in changes] == [
        "tag -> reject",
        "accept -> reject",
        "accept -> tag",
    ]
    assert total.startswith("3 of 4") and allowed.queue_id in changes[2]
    assert "Learnt 1" in postsift("learn", "spam", "--id", allowed.queue_id, *site)


def test_replies_and_correspondents_get_credit(folder):
    with Daemon(folder, '[authentication]\ntrusted_verifier = "v.example.org"') as daemon:

        def codes(**fields):
            return daemon.logged(daemon.send(mail(**fields)))["reasons"].split(",")

        away = mail(headers="Auto-Submitted: auto-replied\nMessage-ID: <away@example.org>\n")
        daemon.send(away, "pat@example.org", ["spammer@friend.test"], login="pat")
        daemon.send(mail(headers="Message-ID: <forged@example.org>\n"), "pat@example.org")
        outgoing = mail(headers="Message-ID: <question@example.org>\n")
        daemon.send(outgoing, "pat@example.org", ["Kim@friend.test"], login="pat")
        wait_for(lambda: "REPLY" in codes(headers="In-Reply-To: <question@example.org>\n"))
        assert "REPLY" not in codes(headers="References: <away@example.org> <forged@example.org>\n")
        proof = "Authentication-Results: v.example.org; dkim=pass header.d=friend.test\n"
        assert "CORRESPONDENT" in codes(author="kim@friend.test", headers=proof)
        assert "CORRESPONDENT" not in codes(author="kim@friend.test")
        assert "CORRESPONDENT" not in codes(author="spammer@friend.test", headers=proof)


def test_retraining_learns_from_people_and_can_be_rolled_back(trained, folder):
    state = StateFolder(shutil.copytree(trained, folder / "state"))
    site, first = f"--state={state.folder}", state.current_name()
    assert "no correction since" in postsift("train", "--if-needed", site)
    with Daemon(folder) as daemon:
        for number in range(5):
            daemon.send(mail(f"never labelled {number}"))
        postsift("learn", "spam", site, stdin=mail(PITCH))
        postsift("learn", "spam", "--user=pat", site, stdin=mail("only one user says so"))
        assert "150 ham and 151 spam" in postsift("train", "--if-needed", site)
        second = state.current_name()
        assert second != first and len(state.load_model().fast) == 1
        wait_for(lambda: f"model {second} is now in use" in daemon.log.read_text())
        assert f"* {second}" in postsift("model", "list", site)
        for expected in (first, "starter"):
            assert expected in postsift("model", "rollback", site)
            wait_for(lambda name=expected: f"model {name} is now in use" in daemon.log.read_text())
        assert "before this one" in postsift("model", "rollback", site, status=1)
        assert "no model '../x'" in postsift("model", "use", "../x", site, status=1)


def test_retraining_holds_out_the_latest_corrections(trained):
    kept = kept_examples(TrainingSets(StateFolder(trained)))
    corrected = [
        Example(Extract("", e.extract.text + " x"), e.is_spam, 9.0 + n)
        for n, e in enumerate(kept[100:200])
    ]
    material = retrain.gather(kept, corrected, trained_at=5.0)
    assert material.held_out == corrected[70:] and len(material.training) == 370


def test_training_on_mistakes_alone_only_nudges_the_starter(tmp_path, judge, starter):
    site = f"--state={tmp_path}"
    # Upside down, as a filter's mistakes are.
    postsift("learn", "ham", site, write_mbox(tmp_path / "a", 12, True))
    postsift("learn", "spam", site, write_mbox(tmp_path / "b", 12, False))
    postsift("train", site)
    (name,) = StateFolder(tmp_path).model_names()
    postsift("model", "use", name, site)
    for text in (HAM_TEXT, SPAM_TEXT):
        found = json.loads(postsift("check", "--json", site, "-", stdin=mail(text)))
        assert found["score"] == pytest.approx(judge(mail(text), model=starter).score, abs=3)


def test_evaluate_online(tmp_path):
    for number in range(30):
        for label, text in (("spam", PITCH), ("ham", HAM_TEXT)):
            (tmp_path / label).mkdir(exist_ok=True)
            (tmp_path / label / f"{number}.eml").write_bytes(mail(f"{text} {number}"))
    options = [
        f"--ham={tmp_path}/ham",
        f"--spam={tmp_path}/spam",
        f"--policy={ROOT}/policies/default.toml",
    ]

    def missed(*more):
        found = map(
            json.loads, postsift("evaluate", "--online", "--json", *options, *more).splitlines()
        )
        return [
            cost["spam_missed"]
            for each in found
            for cost in each["thresholds"]
            if cost["points"] == 5
        ]

    assert missed() == [30, 1]
    assert missed("--corrections=0") == [30, 30]
    alone, corrected = missed("--shuffle", "--learn-share=0.5")
    assert 5 < alone < 25 and corrected == 0


def test_a_preview_without_text_uses_the_new_points_and_owns_up_to_what_it_cannot_know(folder):
    program = b'Content-Type: application/octet-stream; name="a.exe"\r\n\r\nAAAA'
    rule = '[[rules]]\nname = "BENCH"\ntext = "benches"\n'
    old = f'history.text = false\norigin.allow = ["192.0.2.1"]\n{rule}points = 1'
    with Daemon(folder, old) as daemon:
        daemon.send(multipart(mail(), program))
        daemon.send(mail(PITCH))
        daemon.send(gtube(), ip="192.0.2.1")
        history(daemon, rows=3)

    def preview(policy):
        (folder / "new.toml").write_text(policy)
        site = [f"--state={daemon.state}", f"--policy={daemon.policy}"]
        lines = postsift("policy", "preview", folder / "new.toml", *site).splitlines()
        return [line.split("  ")[0].split()[-1] for line in lines if "->" in line]

    assert preview(old) == []
    assert preview(f"points.executable = 99\nactions.reject = 50\n{old}") == ["reject"]
    assert preview(old.replace("points = 1", 'action = "reject"')) == ["reject"]
    assert preview(old.replace("benches", "chairs")) == ["unknown", "unknown"]
    assert preview(old.replace("192.0.2.1", "192.0.2.2")) == ["unknown"]


def test_corrections_can_be_searched_and_a_cut_list_says_so(tmp_path):
    site = f"--state={tmp_path}"
    postsift("learn", "spam", "--user=pat", site, stdin=mail(PITCH, author="a@bulk.test"))
    postsift("learn", "ham", "--user=sam", site, stdin=mail())

    def users(*options):
        lines = postsift("history", "--corrections", "--json", site, *options).splitlines()
        return [json.loads(line)["user"] for line in lines]

    assert users("--to=PAT") == users("--from=bulk") == users("--text=benches") == ["pat"]
    assert (users("--since=5m"), users("--until=5m")) == (["sam", "pat"], [])
    command = [*POSTSIFT, "history", "--corrections", "--limit=1", site]
    assert "more than 1" in subprocess.run(command, capture_output=True, text=True).stderr
