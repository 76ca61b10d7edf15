"""A stolen account, and the limit for outside clients, through real MTAs."""

import email
import email.policy
import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from urllib.request import urlopen

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.handlers import Mailbox
from click.testing import CliRunner

from postsift import cli
from postsift.engine.site import Site
from postsift.engine.state import StateFolder
from postsift.engine.store.databases import Databases
from tests.rigs.common import ROOT, free_port, postsift, wait_for
from tests.rigs.daemon import Daemon, fate
from tests.rigs.mail import SPAM_TEXT, mail
from tests.rigs.mtas import Postfix, Sendmail

PAT, HOME = "pat@example.org", "198.51.100.20"
SPAM, HAM = mail(SPAM_TEXT, author=PAT), mail(author=PAT)
STRICT = (ROOT / "policies/strict.toml").read_text()
ALERT = "outbound alert for"


def mailing_to(port):
    return f'\n[quarantine]\nsmtp = "127.0.0.1:{port}"\nadmin = "admin@example.org"\n'


@contextmanager
def gateway(folder, policy):
    """Postfix discards mail to else.test, and takes the alerts."""
    listen, port, metrics = Postfix.socket_in(folder), free_port(), free_port()
    options = [f"--metrics=127.0.0.1:{metrics}"]
    settings = "transport_maps = inline:{else.test=discard}\nrelay_domains = else.test"
    settings += "\nsmtpd_hard_error_limit = 1000"
    with (
        Daemon(folder, policy + mailing_to(port), *options, listen=listen, workers=3) as daemon,
        Postfix(folder, daemon.address, settings=settings, port=port) as postfix,
    ):
        daemon.metrics = lambda: urlopen(f"http://127.0.0.1:{metrics}/metrics").read().decode()
        daemon.run = lambda *words: postsift(
            *words, f"--state={daemon.state}", f"--policy={daemon.policy}"
        )
        yield daemon, postfix


def replies(smtp, raw, count=1, sender=PAT, domain="else.test"):
    """How many recipients got each code."""
    to = [f"u{number}@{domain}" for number in range(count)]
    smtp.ehlo_or_helo_if_needed()
    smtp.rset()
    assert smtp.mail(sender)[0] == 250
    codes = Counter(smtp.rcpt(each)[0] for each in to)
    if taken := codes.pop(250, 0):
        codes[smtp.data(raw)[0]] += taken
    return codes


def burst(postfix):
    """100 spams to 2,000 recipients, over ten connections."""

    def send(number):
        with postfix.smtp_from(HOME, ("pat", "Pat", "PAT")[number % 3]) as smtp:
            return sum((replies(smtp, SPAM, 20) for _ in range(10)), Counter())

    with ThreadPoolExecutor(10) as pool:
        return sum(pool.map(send, range(10)), Counter())


def the_alert(daemon, postfix):
    (raw,) = postfix.delivered(1)
    assert daemon.log.read_text().count(ALERT) == 1
    assert "postsift_outbound_alerts_total 1.0" in daemon.metrics()
    return email.message_from_bytes(raw, policy=email.policy.default)


def accounts(daemon):
    lines = daemon.run("accounts", "list", "--json").splitlines()
    return {each["login"]: each for each in map(json.loads, lines)}


def test_by_default_a_burst_raises_one_alert_and_the_admin_stops_it(folder):
    with gateway(folder, "") as (daemon, postfix):

        def codes(login, raw=HAM, sender=PAT):
            with postfix.smtp_from(HOME, login) as smtp:
                return set(replies(smtp, raw, sender=sender))

        with postfix.smtp_from(HOME, "kim") as smtp:
            for raw in [HAM] * 30 + [SPAM] * 2:
                assert replies(smtp, raw, 3, "kim@example.org") == {250: 3}
            forged = b"X-Spam-Flag: NO\r\n" + SPAM
            smtp.sendmail("kim@example.org", ["lee@example.org"], forged)
        (delivered,) = postfix.delivered(1)
        assert (
            delivered.endswith(forged.replace(b"\r\n", b"\n")) and delivered.count(b"X-Spam") == 1
        )

        assert burst(postfix) == {250: 2000}
        wait_for(lambda: accounts(daemon).get("pat", {}).get("recipients") == 2000, "the figures")
        alert = the_alert(daemon, postfix)
        assert (alert["To"], alert["Subject"]) == ("admin@example.org", "Outbound alert for pat")
        assert "look like spam" in alert.get_content() and HOME in alert.get_content()
        listed = accounts(daemon)
        assert [(each["state"], each["spam"]) for each in listed.values()] == [
            ("alert", 100),
            ("active", 3),
        ]
        assert '"login": "Pat"' in daemon.log.read_text()
        found = daemon.run("history", "--login=PAT", "--json", "--limit=200").splitlines()
        assert [json.loads(line)["login"].lower() for line in found] == ["pat"] * 100

        assert daemon.run("accounts", "suspend", "PAT").startswith("Suspended pat.")
        wait_for(lambda: all(codes("Pat") == {451} for _ in range(12)), "every worker")
        assert codes("kim") == {250} and "suspended by" in daemon.run("accounts", "list")
        assert daemon.run("accounts", "resume", "pat").startswith("Resumed pat.")
        wait_for(lambda: all(codes("pat") == {250} for _ in range(12)), "every worker")

        daemon.run("policy", "block", PAT)
        wait_for(lambda: all(codes("pat") == {550} for _ in range(12)), "every worker")
        assert codes("pat", sender="other@example.org") == {550}
        assert codes(PAT, mail(), "other@example.org") == {550}
        assert codes("kim", mail(), "kim@example.org") == {250}
        assert daemon.log.read_text().count(ALERT) == 1 and not list(postfix.mailbox.iterdir())


@pytest.mark.parametrize(
    ("policy", "least", "most"),
    [("[outbound]\nrecipients_per_hour = 300\n", 300, 340), (STRICT, 80, 120)],
    ids=["limit", "strict"],
)
def test_a_limit_or_the_strict_policy_defers_the_burst(folder, policy, least, most):
    with gateway(folder, policy) as (daemon, postfix):
        codes = burst(postfix)
        assert set(codes) == {250, 451} and least <= codes[250] <= most
        wait_for(lambda: accounts(daemon)["pat"]["stopped"] == codes[451], "the figures")
        assert "postsift defers" in the_alert(daemon, postfix).get_content()
        with postfix.smtp_from(HOME, "kim") as smtp:
            assert replies(smtp, HAM, 150, "kim@example.org") == {250: 150}
            assert set(replies(smtp, HAM, 160, "kim@example.org")) == {250, 451}


def test_each_outside_client_has_its_limit(folder):
    policy = '[inbound]\nrecipients_per_hour = 10\n[origin]\ntrusted_relays = ["192.0.2.1"]\n'
    with gateway(folder, policy) as (_, postfix):

        def codes(ip, login=None):
            found = Counter()
            for _ in range(4):
                with postfix.smtp_from(ip, login) as smtp:
                    found += replies(smtp, mail(), 4, "a@sender.test", "example.org")
            return found

        assert codes("203.0.113.9") == codes("203.0.113.10") == {250: 10, 451: 6}
        assert codes("192.0.2.1") == codes("10.0.0.1") == codes("203.0.113.9", "pat") == {250: 16}


def test_sendmail_with_smtp_auth(folder):
    with (
        Daemon(folder, "[outbound]\nrecipients_per_hour = 5\n") as daemon,
        Sendmail(folder, daemon.address, logins=["pat", "kim+desk"]) as sendmail,
    ):

        def codes(login, count):
            with sendmail.smtp() as smtp:
                smtp.login(login, login)
                return replies(smtp, HAM, count)

        assert codes("pat", 3) + codes("pat", 3) == {250: 5, 451: 1}
        assert not any(b"X-Spam" in each for each in sendmail.delivered(2))
        postsift("accounts", "suspend", "kim+desk", f"--state={daemon.state}")
        wait_for(lambda: codes("kim+desk", 1) == {451: 1} and "SUSPENDED" in daemon.log.read_text())


def test_hosts_share_the_limit_the_alert_and_the_suspension(folder, tmp_path, postgres):
    url, port = postgres.new_database(), free_port()
    site = Site(Databases(StateFolder(tmp_path), url))
    policy = "[outbound]\nrecipients_per_hour = 100\n" + mailing_to(port)
    login = "<b>pat\x1b[2J\r\nbcc: x@else.test =?utf-8?q?=0a?="
    with ExitStack() as stack:

        def start_hosts():
            return [
                stack.enter_context(
                    Daemon(folder / name, f'history.host = "{name}"\n{policy}', f"--database={url}")
                )
                for name in ("mx1", "mx2")
            ]

        def send(host, raw, count, login=login):
            to = [f"u{number}@else.test" for number in range(count)]
            return host.send(raw, PAT, to, login=login, ip=HOME)

        for host in (hosts := start_hosts()) * 5:
            assert fate(send(host, SPAM, 8)) == "accept"
        wait_for(lambda: [each.total.recipients for each in site.accounts.list()] == [80])
        # Until the other's count arrives, each would take this.
        wait_for(lambda: all(_refuses(host, login, 21) for host in hosts), "the shared count")
        site.accounts.suspend("Kim", "robin")
        for host in hosts:
            wait_for(lambda host=host: _refuses(host, "kim", 1), "the suspension")

        # Its mail has waited for the MTA, and outlives a restart.
        wait_for(lambda: any("mailing an alert fails" in h.log.read_text() for h in hosts))
        for host in hosts:
            host.process.terminate()
            host.process.wait(90)
        assert sum(host.log.read_text().count(ALERT) for host in hosts) == 1
        sink = Controller(Mailbox(folder / "sink"), "127.0.0.1", port, server_hostname="sink")
        sink.start()
        stack.callback(sink.stop)
        start_hosts()
        (file,) = wait_for(lambda: list(folder.glob("sink/new/*")), "the alert", 40)
        alert = email.message_from_bytes(file.read_bytes(), policy=email.policy.default)
        assert (alert["X-RcptTo"], alert["Bcc"]) == ("admin@example.org", None)
        assert r"<b>pat\x1b[2j\r\n" in alert["Subject"] and "\x1b" not in alert.get_content()
        listed = postsift("accounts", "list", f"--database={url}", f"--state={tmp_path}")
        assert "\x1b" not in listed and "suspended by robin" in listed


def _refuses(daemon, login, count):
    """Whether the last of so many recipients is deferred. No message is sent."""
    with daemon.client(HOME) as milter:
        milter.mail(PAT, login=login)
        return [milter.rcpt(f"u{number}@else.test") for number in range(count)][-1]


def test_policy_block_stops_a_user_by_any_name_or_says_why_not(folder):
    logins = "pat", "lee.smith", "kim@example.org", "sam@a.test", "sam@b.test"
    with Daemon(folder, "[origin]\nblock = []\n") as daemon:
        options = f"--state={daemon.state}", f"--policy={daemon.policy}"
        site = Site(Databases(StateFolder(daemon.state)))

        def block(*words):
            result = CliRunner().invoke(cli.postsift, ["policy", "block", *words, *options])
            return result.output + str(result.exception or "")

        def await_fates(*fates):
            def now():
                return tuple(fate(daemon.send(mail(), login=each, ip=HOME)) for each in logins)

            wait_for(lambda: now() == (*fates, "accept", "accept"), str(fates))

        await_fates("accept", "accept", "accept")
        wait_for(lambda: len(site.accounts.list()) == len(logins), "the figures")
        assert "does not apply to users who log in" in block(HOME)
        assert "the login pat can still send" in block(PAT)
        assert "any of the logins sam@a.test, sam@b.test" in block("sam")
        assert "accounts suspend LOGIN" in block("nobody")
        for name in ("Pat", "lee.smith", "kim"):
            assert block(name).startswith("Suspended the login")
        await_fates("tempfail", "tempfail", "tempfail")
        for name in ("pat", "lee.smith", "kim"):
            assert block(name, "--remove").startswith("Resumed the login")
        assert "warning" not in block("kim@example.org")
        await_fates("accept", "accept", "reject")
        daemon.write_policy('site.domains = ["example.org"]\n[origin]\nblock = []\n')
        assert "warning" not in block(PAT)
        await_fates("reject", "accept", "accept")
