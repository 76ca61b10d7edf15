import email
import email.policy
import os
import re
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import select

from postsift.engine.policy.load import parse_policy
from postsift.engine.quarantine.handover import NotHandedOver
from postsift.engine.site import Site
from postsift.engine.site.summary import Summary
from postsift.engine.store.tables import digests
from tests.integration.test_daemon import fetch
from tests.rigs.common import NO_SMTP, PROGRAMS, ROOT, free_port, require, wait_for
from tests.rigs.daemon import Daemon
from tests.rigs.gateway import HOLDS, OPEN, gateway
from tests.rigs.mail import gtube, mail
from tests.rigs.mtas import Postfix

RULES = ROOT / "monitoring/prometheus-alerts.yml"
SUMMARY = '[summary]\nto = "boss@example.org"\n'


def tool(name, *arguments, input=None):
    program = require(shutil.which(name, path=f"{PROGRAMS}/usr/bin:{os.defpath}"), name)
    environment = {"PYTHONPATH": f"{PROGRAMS}/usr/lib/python3/dist-packages"}
    done = subprocess.run(
        [program, *arguments], input=input, capture_output=True, text=True, env=environment
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def metrics(port):
    families = text_string_to_metric_families(fetch(port, "/metrics"))
    samples = (sample for family in families for sample in family.samples)
    return {" ".join([each.name, *each.labels.values()]): each.value for each in samples}


def test_the_log_names_recipients_login_and_message_id(folder):
    raw = b"Message-ID:\n <81.3f@sender.test>\nFrom: a@sender.test\n\nHello"
    many = [f"r{number}@example.org" for number in range(12)]
    with Daemon(folder) as daemon:
        one = daemon.logged(daemon.send(raw, login="pat"))
        several = daemon.logged(daemon.send(raw, to=many))
    assert (one["to"], one["login"]) == ("inbox@example.org", "pat") and "recipients" not in one
    assert (several["to"].split(","), several["recipients"]) == (many[:10], 12)
    assert one["message_id"] == several["message_id"] == "81.3f@sender.test"


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_fail2ban_finds_refused_clients_and_no_others(folder, log_format):
    policy = (
        'actions.reject = 15\norigin.block = ["blocked.test"]\norigin.scan_authenticated = true'
    )
    framing = "queue_id=A action=reject score=1 stage=svm time_ms=1 client=192.0.2.99 sender="
    with Daemon(folder, policy, f"--log-format={log_format}") as daemon:
        daemon.send(gtube(), ip="192.0.2.1")
        daemon.send(mail(), "a@blocked.test", ip="2001:db8::2")
        daemon.send(gtube(), ip="192.0.2.3", login="pat")
        daemon.send(mail(), f'"\n{framing}"@sender.test', ip="192.0.2.4")
    lines = daemon.log.read_text().splitlines()
    assert sum("reject" in line[:50] for line in lines) == 3
    syslog = ("Jan  4 17:00:00 mx", "2027-01-04T17:00:00.000001+00:00 mx.example.org")
    for prefix in ("", *(f"{start} postsift[7]: " for start in syslog)):
        (log := folder / "mail.log").write_text("".join(f"{prefix}{line}\n" for line in lines))
        shutil.copy(ROOT / "monitoring/fail2ban.conf", installed := folder / "postsift.conf")
        found = tool("fail2ban-regex", "--usedns=no", "--out=ip", log, installed)
        assert found.split() == ["192.0.2.1", "2001:db8::2"], prefix


def test_the_alert_rules_fire_when_they_should():
    cases = ROOT / "tests/cases/alerts.yml"
    tool("promtool", "check", "rules", "--lint-fatal", RULES)
    tool("promtool", "test", "rules", cases)
    alerts = re.findall(r"alert: (\w+)", RULES.read_text())
    assert set(alerts) == set(re.findall(r'alertname="(\w+)"', cases.read_text()))


def test_metrics_of_the_database_the_quarantine_and_dns(folder, databases):
    port, closed = free_port(), free_port()
    policy = f'actions.quarantine = 5\n[dns]\nservers = ["127.0.0.1:{closed}"]\n'
    options = [f"--metrics=127.0.0.1:{port}"] + [f"--database={databases.url}"] * bool(
        databases.url
    )
    with Daemon(folder, policy, *options) as daemon:
        assert metrics(port)["postsift_quarantine_copies held"] == 0
        daemon.send(gtube(), to=["a@example.org", "b@example.org"], lets_go=True)
        daemon.send(mail())
        found = wait_for(lambda: (m := metrics(port))["postsift_dns_failures_total"] and m)
        assert found["postsift_dns_failures_total"] == found["postsift_dns_queries_total"]
        assert found["postsift_quarantine_copies held"] == 2
        assert len(gtube()) < found["postsift_quarantine_bytes"] < 10_000
        assert found[f"postsift_database_bytes {'shared' if databases.url else 'local'}"] > 50_000
        assert set(re.findall(r"postsift_\w+", RULES.read_text())) <= {n.split()[0] for n in found}
        tool("promtool", "check", "metrics", input=fetch(port, "/metrics"))

        assert found["postsift_quarantine_failures_total"] == 0
        daemon.write_policy(f"{policy}{NO_SMTP}megabytes = 0.001\n")
        wait_for(lambda: metrics(port)["postsift_quarantine_limit_bytes"] == 1000)
        wait_for(lambda: daemon.send(gtube(), lets_go=True).quarantine, "a full quarantine")
        assert metrics(port)["postsift_quarantine_failures_total"] == 1


def test_the_daemon_mails_the_summary(folder):
    with gateway(Postfix, folder) as site:
        site.send(gtube(), HOLDS)
        site.send(mail(), OPEN)
        site.copies(1)
        wait_for(lambda: len(site.lines("history")) == 2)
        assert "under [summary]" in site.run("summary", "--send", status=1)
        site.daemon.write_policy(site.daemon.policy.read_text() + SUMMARY)
        raw = site.copies(1)["boss@example.org"]
        summary = email.message_from_bytes(raw, policy=email.policy.default)
        assert summary["Subject"] == "postsift this week: 2 judged, 1 spam"
        for line in ("1  accepted", "1  held", "Quarantine: 1 held", f"1        1  {HOLDS}"):
            assert line in summary.get_content() and line in site.run("summary")
        site.run("summary", "--send")
        assert "boss@example.org" in site.copies(1)


def test_one_summary_a_week_among_hosts_and_another_try_after_a_fault(databases, monkeypatch):
    summary = Summary(Site(databases), parse_policy(SUMMARY + NO_SMTP, ROOT))
    for _ in range(2):
        with pytest.raises(NotHandedOver):
            summary.send_if_due()
    sent = []
    monkeypatch.setattr(Summary, "send", lambda self, to: sent.append(to))
    with ThreadPoolExecutor(4) as hosts:
        assert sum(hosts.map(Summary.send_if_due, [summary] * 8)) == len(sent) == 1
    with databases.site() as database:
        due = database.value(select(digests.c.due))
    assert (time.localtime(due).tm_wday, time.localtime(due).tm_hour) == (0, 7)
    for moment, is_due in ((due - 1, False), (due, True)):
        monkeypatch.setattr(time, "time", lambda moment=moment: moment)
        assert summary.send_if_due() == is_due
