"""List entries that are kept in the database."""

import json

import pytest

from postsift.engine.errors import PostsiftError
from postsift.engine.site import Site
from postsift.engine.site.lists import listed
from postsift.engine.state import StateFolder
from postsift.engine.store.databases import Databases
from tests.rigs.common import postsift, wait_for
from tests.rigs.daemon import Daemon, fate
from tests.rigs.mail import gtube, mail

LETTER = mail("Lunch at noon?")


def test_entries_reach_every_host_and_outlast_a_new_policy(folder, tmp_path, postgres):
    url = postgres.new_database()
    lists = Site(Databases(StateFolder(tmp_path), url)).lists
    with (
        Daemon(folder / "a", "", f"--database={url}") as one,
        Daemon(folder / "b", "", f"--database={url}") as other,
    ):
        lists.keep([listed("block", "Sender.Test", "", "root")])
        for daemon in (one, other):
            wait_for(lambda daemon=daemon: daemon.send(LETTER).refused, "the refusal at RCPT")
        one.write_policy('[origin]\nblock = ["b.test"]')
        wait_for(lambda: one.send(LETTER, sender="x@b.test").refused, "the new policy")
        named = "block entry sender.test (added by root on 20"
        wait_for(lambda: named in other.log.read_text(), "the entry's name in a verdict")
        lists.keep([listed(None, "sender.test", "", "root")])
        wait_for(lambda: fate(other.send(LETTER)) == "accept", "the removal")


def test_a_recipients_entry_holds_for_them_alone(databases):
    lists = Site(databases).lists
    entry = listed("block", "<A@sender.test>", "Pat@example.org", "pat@example.org")
    assert [each.list for each in lists.keep([entry])] == [None]
    assert lists.keep([entry]) == []
    site = [f"--state={databases.state.folder}", f"--database={databases.url or ''}"]
    envelope = "--from=a@sender.test", "--to=pat+shop@example.org", "--to=kim@example.org"
    verdict = json.loads(postsift("check", "--json", *site, *envelope, "-", stdin=gtube()))
    assert verdict["recipients"] == {"pat+shop@example.org": "reject", "kim@example.org": "tag"}


@pytest.mark.parametrize(
    ("entry", "recipient"),
    [("", ""), ("a b", ""), ("a\0@b.test", ""), ("10.0.0.1/8", ""), ("a.test", "10.0.0.0/8")],
)
def test_what_is_no_entry_is_refused(entry, recipient):
    with pytest.raises(PostsiftError):
        listed("block", entry, recipient, "root")
