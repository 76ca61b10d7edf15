"""The shipped Dovecot settings and scripts, on the real Dovecot."""

import base64
import imaplib
import re
import smtplib

import pytest

from tests.rigs.common import open_folder, postsift, wait_for
from tests.rigs.daemon import Daemon, fate
from tests.rigs.dovecot import Dovecot
from tests.rigs.mail import NOTICE, PITCH, gtube, mail


def test_dovecot_files_tagged_mail_and_learns_from_moves(folder):
    spamd = folder / "state/spamd.sock"
    with Daemon(folder, "", f"--spamd=unix:{spamd}") as daemon, Dovecot(folder, spamd) as dovecot:

        def action(text, to="pat@example.org"):
            return fate(daemon.send(mail(text), to=[to]))

        with smtplib.LMTP("127.0.0.1", dovecot.lmtp, "mx.example.org") as lmtp:
            for raw in (mail(PITCH), mail(NOTICE), gtube()):
                lmtp.sendmail("a@sender.test", "pat@example.org", daemon.send(raw).message())
        with imaplib.IMAP4("127.0.0.1", dovecot.imap) as imap:
            imap.login("pat@example.org", "x")
            imap.create("Trash")
            assert imap.select("Junk") == ("OK", [b"2"]), dovecot.log.read_text()
            assert imap.uid("MOVE", "2", "Trash")[0] == imap.uid("MOVE", "1", "INBOX")[0] == "OK"
            imap.select("INBOX")
            assert imap.uid("MOVE", "1", "Junk")[0] == "OK"
        wait_for(lambda: (action(PITCH), action(NOTICE)) == ("tag", "accept"), "the corrections")
        assert (action(PITCH, "sam@example.org"), action(NOTICE, "sam@example.org")) == (
            "accept",
            "tag",
        )
        forget = ["learn", "forget", "--user=pat@example.org", f"--state={daemon.state}"]
        assert "Forgot 0" in postsift(*forget, stdin=gtube())


TAGGED = "X-Spam-Flag: YES\nX-Spam-Status: Yes, score=9.0\n\tautolearn=no version=postsift-0.1.0\n"
PASSED = "X-Spam-Status: No, score=1.0\n\tautolearn=no version=postsift-0.1.0\n"
NO_VERDICT_ON_HAM = [
    *("Trash", "INBOX.Trash", "Deleted Items", "BIN", "Papierkorb", "INBOX.Papierkorb"),
    *("Gelöschte Elemente", "Corbeille", "Éléments supprimés", "Papelera", "Cestino", "Lixeira"),
    *("Prullenbak", "Kosz", "Koš", "Papperskorg", "Roskakori", "Kuka", "Çöp Kutusu", "Корзина"),
    *("Удаленные", "Кошик", "Κάδος", "ゴミ箱", "已删除邮件", "휴지통", "سلة المهملات", "אשפה"),
    *("Thùng rác", "ถังขยะ", "Sbwriel", "Trash.2026", "Junk.Old", "Spam", "Oubliette"),
]


def utf7(name):
    """A quoted mailbox name, as RFC 3501 encodes it."""

    def encoded(run):
        text = base64.b64encode(run[0].encode("utf-16-be"), b"+,").decode()
        return f"&{text.rstrip('=')}-"

    return '"' + re.sub(r"[^ -~]+", encoded, name) + '"'


@pytest.fixture(scope="module")
def session():
    """An IMAP session, and the file in which each call of postsift-learn is noted instead."""
    marked = "namespace inbox {\ninbox = yes\nmailbox Oubliette {\nspecial_use = \\Trash\n}\n}"
    with open_folder() as folder, Dovecot(folder, "unused", marked) as dovecot:
        calls = folder / "homes/calls"
        script = f'#!/bin/sh\ncat >/dev/null\necho "$1" >>{calls}\n'
        (dovecot.scripts / "postsift-learn").write_text(script)
        with imaplib.IMAP4("127.0.0.1", dovecot.imap) as imap:
            imap.login("pat@example.org", "x")
            yield imap, calls
        assert "Error" not in dovecot.log.read_text()


def taught_by_append(session, name, headers):
    imap, calls = session
    imap.create(utf7(name))
    calls.unlink(missing_ok=True)
    assert imap.append(utf7(name), None, None, mail(headers=headers))[0] == "OK"
    imap.noop()
    return calls.read_text().split() if calls.exists() else []


def taught_by_move_from_junk(session, name):
    imap, calls = session
    imap.create(utf7(name))
    taught_by_append(session, "Junk", TAGGED)
    imap.select("Junk")
    calls.unlink(missing_ok=True)
    assert imap.uid("MOVE", "*", utf7(name))[0] == "OK"
    imap.noop()
    return calls.read_text().split() if calls.exists() else []


def test_junk_is_subscribed(session):
    assert any(line and line.endswith(b"Junk") for line in session[0].lsub()[1])


def test_a_move_to_a_trash_folder_is_no_ham(session):
    for name in NO_VERDICT_ON_HAM:
        taught = taught_by_move_from_junk(session, name), taught_by_append(session, name, TAGGED)
        assert taught == ([], []), name


@pytest.mark.parametrize(
    "name", ["INBOX", "Archive", "Rechnungen.Büro", "Robin", "No spam", "Работа"]
)
def test_a_move_to_any_other_folder_is_ham(session, name):
    assert taught_by_move_from_junk(session, name) == ["ham"]
    assert taught_by_append(session, name, TAGGED) == ["ham"]


@pytest.mark.parametrize(
    ("name", "headers", "taught"),
    [
        ("Junk", PASSED, ["spam"]),
        ("INBOX", PASSED, ["forget"]),
        ("Archive", PASSED, []),
        ("Sent", "", []),
        ("INBOX", "X-Spam-Flag: YES\nX-Spam-Status: Yes, score=9.0 version=4.0.0\n", []),
    ],
)
def test_what_an_append_teaches(session, name, headers, taught):
    assert taught_by_append(session, name, headers) == taught
