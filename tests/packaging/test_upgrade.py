"""A site that release 0.1.0 made opens whole, and all that its manual names is still there."""

import compileall
import json
import os
import re
import shutil
import subprocess
import sys
import urllib.request
from types import SimpleNamespace

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from postsift.engine.policy.reference import pages
from postsift.engine.state import StateFolder
from postsift.engine.store import history, tables
from postsift.engine.store.databases import Databases
from postsift.engine.store.entries import Search
from tests.rigs.common import NO_DNS, ROOT, free_port, open_folder, postsift, require, wait_for
from tests.rigs.daemon import Daemon, fate
from tests.rigs.mail import PITCH, SPAM_TEXT, VARIANT, gtube, mail, multipart

RELEASE = "4ddc82b"
PAGE = mail(
    "<p>Fine <b>teak</b> chairs, <a href='//a.test'>made to order</a> &amp; sent", kind="text/html"
)
PROGRAM = b'Content-Type: application/octet-stream; name="a.exe"\r\n\r\nAAAA'


class OldDaemon(Daemon):
    # That release sends no mail, and does not know the setting.
    no_smtp = ""


@pytest.fixture(scope="module")
def release():
    """Runs its command line, with today's libraries."""
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True)
    require(archive.returncode == 0, f"the commit {RELEASE}")
    with open_folder() as folder:
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        compileall.compile_dir(folder, quiet=2)  # once, and not for each command
        # That release left onnxruntime's telemetry on.
        quiet = ["env", "ORT_DISABLE_TELEMETRY=1", f"PYTHONPATH={folder}"]
        (folder / "policy.toml").write_text(NO_DNS)
        quiet.append(f"POSTSIFT_POLICY={folder}/policy.toml")
        command = [*quiet, sys.executable, "-P", "-m", "postsift"]

        def run(*arguments, stdin=b""):
            done = subprocess.run([*command, *arguments], input=stdin, capture_output=True)
            assert done.returncode == 0, done.stderr.decode()
            return done.stdout.decode()

        assert "recipients" not in run("check", "--json", "-", stdin=mail())
        yield SimpleNamespace(folder=folder, command=command, run=run)


@pytest.fixture(scope="module")
def trained_by_release(release, labelled, tmp_path_factory):
    state = tmp_path_factory.mktemp("released")
    release.run("train", f"--state={state}", *labelled[:2])
    return state


def objects(output):
    return [json.loads(line) for line in output.splitlines()]


def only_keys_of(old, new):
    return [{key: b[key] for key in a} for a, b in zip(old, new, strict=True)]


def differ(context, _, __, found, wanted):
    """In SQLite, REAL and DOUBLE are two names of one type. None leaves the rest to Alembic."""
    is_alias = context.dialect.name == "sqlite" and (str(found), str(wanted)) == ("REAL", "DOUBLE")
    return False if is_alias else None


@pytest.mark.parametrize("is_shared", [False, True], ids=["sqlite", "postgres"])
def test_a_site_opens_whole(release, trained_by_release, labelled, folder, postgres, is_shared):
    state = shutil.copytree(trained_by_release, folder / "state")
    url = postgres.new_database() if is_shared else ""
    site = [f"--state={state}", f"--database={url}"]
    policy = (release.folder / "policies/default.toml").read_text()
    policy = policy.replace("enabled = true", "enabled = false")
    if is_shared:
        release.run("migrate", *site)
    with OldDaemon(folder, policy, site[1], command=release.command) as daemon:
        daemon.send(mail(PITCH, "Grüße"), to=["pat@example.org", "sam@example.org"])
        daemon.send(multipart(mail(), PROGRAM))
        daemon.send(gtube(), to=["kim@example.org"])
        daemon.send(
            mail(headers="Message-ID: <asked@example.org>\n"), "pat@example.org", login="pat"
        )
        wait_for(lambda: len(release.run("history", *site).splitlines()) == 4, "the history")
    release.run("learn", "spam", "--id=Q1", *site)
    release.run("learn", "spam", *site, stdin=PAGE)
    release.run("learn", "ham", "--user=pat", *site, stdin=mail(SPAM_TEXT))
    listings = [("history", "--json"), ("history", "--json", "--corrections")]
    before = [objects(release.run(*listing, *site)) for listing in listings]
    models = release.run("model", "list", *site).splitlines()[1:]
    later = [option.partition("=")[2] for option in labelled[2:]]
    judged = objects(release.run("check", "--json", *site, *later))

    postsift("backup", folder / "backup", *site)
    assert len(release.run("history", *site).splitlines()) == 4
    postsift("restore", folder / "backup", restored := f"--state={folder}/restored")
    assert only_keys_of(before[1], objects(postsift(*listings[1], restored))) == before[1]

    for listing, old in zip(listings, before, strict=True):
        assert only_keys_of(old, objects(postsift(*listing, *site))) == old != []
    assert postsift("model", "list", *site).splitlines()[1:] == models
    assert "in use     150 ham from" in postsift("sets", "list", *site)
    now = objects(postsift("check", "--json", *site, *later))
    agreeing = sum(a["action"] == b["action"] for a, b in zip(judged, now, strict=True))
    assert agreeing >= 0.98 * len(judged)
    assert "garden benches" in postsift("history", "--id=Q1", *site)
    assert "a.exe" in postsift("history", "--id=Q2", *site)
    assert "of 4 messages" in postsift("policy", "preview", ROOT / "policies/strict.toml", *site)
    with Databases(StateFolder(state), url).site() as database:
        for address, queue_ids in (("sam@example.org", ["Q1"]), ("kim@example.org", ["Q3"])):
            found = history.latest(database, Search(address=address), 9)
            assert [entry.queue_id for entry in found] == queue_ids
        migrated = MigrationContext.configure(database.connection, opts={"compare_type": differ})
        # SQLite reports the keys of format 1 as nullable.
        differences = map(str, compare_metadata(migrated, tables.metadata))
        assert [each for each in differences if is_shared or "modify_nullable" not in each] == []

    with Daemon(folder, policy, site[1]) as daemon:
        daemon.queue_ids = iter(range(100, 999))

        def stage_and_action(raw, to="sam@example.org"):
            outcome = daemon.send(raw, to=[to])
            return daemon.logged(outcome)["stage"], fate(outcome)

        wait_for(lambda: stage_and_action(mail(VARIANT)) == ("feedback", "tag"), "the corrections")
        assert stage_and_action(PAGE) == ("feedback", "tag")
        assert stage_and_action(mail(SPAM_TEXT), "pat@example.org") == ("feedback", "accept")
        reply = daemon.send(mail(headers="In-Reply-To: <asked@example.org>\n"))
        assert "REPLY" in daemon.logged(reply)["reasons"]
        wait_for(lambda: f"/{reply.queue_id} " in postsift("history", *site), "a new verdict")
    assert "Forgot 1" in postsift("learn", "forget", *site, stdin=PAGE)
    assert "Forgot 1" in postsift("learn", "forget", "--id=Q1", *site)
    if not is_shared:
        assert "150 ham and 150 spam" in postsift("train", *site)


def test_a_new_host_does_not_prune_what_hosts_of_the_release_keep(release, folder, postgres):
    site = [f"--state={folder}", f"--database={(url := postgres.new_database())}"]
    with OldDaemon(folder / "old", 'history.host = "old"', site[1], command=release.command) as old:
        old.send(mail())
        wait_for(lambda: release.run("history", *site), "the history")
    with Daemon(folder / "new", "history.days = 0", f"--database={url}") as new:
        wait_for(lambda: "the most that any host wants" in new.log.read_text(), "pruning")
    assert "old/Q1" in postsift("history", *site)


COMMAND_TREE = """
import click, json
from postsift.cli import postsift
def names(command, path):
    yield path
    yield from (f"{path} {name}" for each in command.params for name in each.opts if name[0] == "-")
    for name, inner in getattr(command, "commands", {}).items():
        yield from names(inner, f"{path} {name}")
print(json.dumps(list(names(postsift, "postsift"))))
"""


def test_every_command_and_option_is_still_there(release):
    def names(source):
        command = [sys.executable, "-P", "-c", COMMAND_TREE]
        environment = os.environ | {"PYTHONPATH": str(source)}
        return set(json.loads(subprocess.check_output(command, env=environment)))

    assert {"postsift history --text"} < names(release.folder) <= names(ROOT)


def test_every_policy_key_and_shipped_policy_is_still_taken(release):
    def keys(page):
        tables = (table.partition("\n") for table in page.split("\n## ")[1:])
        return {
            (name, key) for name, _, rows in tables for key in re.findall(r"\n\| `(\w+)`", rows)
        }

    released = keys((release.folder / "docs/policy.md").read_text())
    assert len(released) > 50 and released <= keys(pages()["policy.md"])
    for file in (release.folder / "policies").glob("*.toml"):
        assert "is valid" in postsift("policy", "check", file)


def test_every_header_log_field_and_metric_is_still_there(release, folder):
    def names(place, kind=Daemon, **how):
        port = free_port()
        with kind(folder / place, "", f"--metrics=127.0.0.1:{port}", **how) as daemon:
            outcome = daemon.send(gtube())
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            metrics = opener.open(f"http://127.0.0.1:{port}/metrics", timeout=20).read().decode()
            series = re.findall(r"(?m)^postsift\S+", metrics)
            fields = [
                (name, re.sub(rb"postsift-\S+", b"", value)) for name, value in outcome.fields
            ]
            return {*fields, *daemon.logged(outcome), *series}

    assert {"postsift_workers"} < names("old", OldDaemon, command=release.command) <= names("new")
