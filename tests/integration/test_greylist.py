"""Greylisting through real Postfix, and across workers and hosts."""

import json
import os
import signal
import smtplib
import sqlite3
import time
from contextlib import ExitStack, closing
from itertools import count

import pytest

from tests.rigs.common import open_folder, postsift, process_tree, wait_for
from tests.rigs.daemon import Daemon, fate
from tests.rigs.dns import Dns
from tests.rigs.mail import SPAM_TEXT, mail
from tests.rigs.mtas import Postfix, Sendmail
from tests.rigs.servers import Postgres

DELAY = 3
POLICY = f"[greylist]\npoints = 4\ndelay = {DELAY}\n"
SPAM = mail(SPAM_TEXT)
SENDERS = (f"new{number}@sender.test" for number in count())


def is_deferring(daemon):
    return fate(daemon.send(SPAM, next(SENDERS))) == "tempfail"


def test_doubtful_mail_waits_once(folder):
    listen, spf = Postfix.socket_in(folder), "v=spf1 ip4:192.0.2.0/24 ip4:198.51.100.0/24 -all"
    with (
        Dns(folder, {"large.test": spf}, {}, []) as dns,
        Daemon(folder, POLICY + dns.policy, listen=listen, workers=3) as daemon,
        Postfix(folder, daemon.address) as postfix,
    ):

        def reply(ip, sender="a@sender.test", raw=SPAM, login=None, to="inbox@example.org"):
            with postfix.smtp_from(ip, login) as smtp:
                try:
                    smtp.sendmail(sender, [to], raw)
                except smtplib.SMTPDataError as error:
                    return error.smtp_code
            return 250

        site = f"--policy={daemon.policy}", f"--state={daemon.state}"
        trial = "--ip=203.0.113.9", "--from=tried@sender.test", "--to=inbox@example.org"
        assert (
            json.loads(postsift("check", "--json", *site, *trial, "-", stdin=SPAM))["action"]
            == "tag"
        )
        assert (
            reply("203.0.113.9")
            == reply("203.0.113.9")
            == reply("192.0.2.1", "a@large.test")
            == 451
        )
        assert reply("203.0.113.9", "b@sender.test", mail()) == 250
        assert reply("127.0.0.1") == reply("198.51.100.20", login="pat") == 250
        assert reply("198.51.100.20", "pat@example.org", mail(), "pat", "kim@example.org") == 250
        time.sleep(DELAY)
        assert [reply(f"203.0.113.{number}") for number in range(1, 10)] == [250] * 9
        assert reply("198.51.100.7", "a@large.test") == 250
        assert reply("203.0.114.9") == reply("203.0.113.9", "a@large.test") == 451
        assert reply("203.0.113.9", "tried@sender.test") == 451
        assert reply("203.0.113.9", "kim@example.org") == 250
        assert sum(b"X-Spam-Flag: YES" in each for each in postfix.delivered(15)) == 12


def test_sendmail_greylists_and_limits_an_outside_client(folder):
    policy = POLICY + "[inbound]\nrecipients_per_hour = 2\n"
    with Daemon(folder, policy) as daemon, Sendmail(folder, daemon.address) as sendmail:

        def refused(ip, raw, *to):
            with sendmail.smtp_from(ip) as smtp:
                return smtp.sendmail("a@sender.test", [f"{each}@example.org" for each in to], raw)

        with pytest.raises(smtplib.SMTPDataError, match=r"451.*Greylisted"):
            refused("203.0.113.9", SPAM, "a")
        ripe = time.monotonic() + DELAY
        ((to, (code, text)),) = refused("192.0.2.1", mail(), "a", "b", "c").items()
        assert (to, code) == ("c@example.org", 451) and b"Too much mail" in text
        assert sendmail.delivered(1)[0].count(b"Delivered-To") == 2
        time.sleep(max(ripe - time.monotonic(), 0))
        assert not refused("203.0.113.10", SPAM, "a")
        assert b"X-Spam-Flag: YES" in sendmail.delivered(1)[0]


def test_mail_passes_while_the_store_fails_and_a_restart_forgets_nothing(folder):
    with Daemon(folder) as daemon:
        assert not is_deferring(daemon)
        daemon.write_policy(POLICY)
        wait_for(lambda: is_deferring(daemon), "the new policy")
        assert fate(daemon.send(SPAM)) == "tempfail"
        ripe = time.monotonic() + DELAY
        with closing(sqlite3.connect(daemon.state / "postsift.db", 10)) as database:
            database.execute("BEGIN IMMEDIATE")
            wait_for(lambda: not is_deferring(daemon), "mail to pass")
        wait_for(lambda: is_deferring(daemon), "greylisting to go on")
    with Daemon(folder, POLICY) as daemon:
        time.sleep(max(ripe - time.monotonic(), 0))
        assert fate(daemon.send(SPAM)) == "tag" and is_deferring(daemon)


def test_a_retry_passes_on_another_host_and_all_passes_while_the_database_hangs(folder):
    with ExitStack() as stack:
        postgres = stack.enter_context(Postgres(stack.enter_context(open_folder()), "-cfsync=off"))
        option = f"--database={postgres.new_database()}"
        one, other = (stack.enter_context(Daemon(folder / name, POLICY, option)) for name in "ab")
        assert fate(one.send(SPAM, ip="2001:db8:1:2::1")) == "tempfail"
        time.sleep(DELAY + 1)
        assert fate(other.send(SPAM, ip="2001:db8:1:2:ffff::9")) == "tag"
        assert fate(other.send(SPAM, ip="2001:db8:1:3::1")) == "tempfail"
        for pid in (frozen := process_tree(postgres.process.pid)):
            os.kill(pid, signal.SIGSTOP)
        try:
            wait_for(lambda: not (is_deferring(one) or is_deferring(other)), "mail to pass")
        finally:
            for pid in frozen:
                os.kill(pid, signal.SIGCONT)
