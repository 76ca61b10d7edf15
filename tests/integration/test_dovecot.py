"""The shipped Dovecot settings and scripts, on the real Dovecot."""

import imaplib
import smtplib

from tests.rigs.common import postsift, wait_for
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
