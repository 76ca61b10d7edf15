"""Viruses, through Debian's clamd."""

import binascii
import json
import re
import signal
import smtplib
import socket
import time
from contextlib import ExitStack

import pytest

from postsift.engine.checks import content
from postsift.engine.checks.check import Phase, Step
from postsift.engine.clock import Clock
from postsift.engine.policy.load import PolicyError, parse_policy
from postsift.engine.scan import scan
from postsift.engine.verdict import Envelope
from tests.rigs.clamav import SUSPECT, VIRUS, Clamd
from tests.rigs.common import NO_DNS, free_port, open_folder, postsift, wait_for
from tests.rigs.daemon import Daemon
from tests.rigs.files import carrying, zipped
from tests.rigs.mail import mail, multipart
from tests.rigs.mtas import Postfix, Sendmail

INFECTED, CLEAN = (
    re.sub(rb"\r?\n", b"\r\n", carrying({"notes.bin": data})) for data in (VIRUS, b"nothing")
)
OUTSIDE = {"client_ip": "203.0.113.9", "sender": "a@sender.test"}
TO = ["inbox@example.org"]


@pytest.fixture(scope="module")
def clamd():
    with open_folder() as path, Clamd(path) as server:
        yield server


def using(where, more=""):
    return f'[clamav]\nsocket = "{where}"\n{more}\n'


def outcome(verdict):
    return verdict.action, [r.code for r in verdict.reasons if r.code.startswith(("VIR", "CLAM"))]


def test_a_virus_is_found_however_it_is_packed_and_clamd_is_named(clamd, judge):
    lines = b"begin 644 notes.bin\n%b`\nend\n" % binascii.b2a_uu(VIRUS)
    packed = [
        INFECTED,
        carrying({"a.zip": zipped({"notes.bin": VIRUS * 20})}),
        b"Odd-Field: clamd does not know this for mail\r\n" * 200 + INFECTED,
        multipart(b"Content-Type: message/rfc822\r\n\r\n" + INFECTED, boundary="outer"),
        mail(lines.decode()),
        carrying({"a.bin": SUSPECT, "b.bin": VIRUS}),
    ]
    for raw in packed:
        assert outcome(judge(raw, using(clamd.socket))) == ("reject", ["VIRUS"])
    for name in (f"unix:{clamd.socket}", f"127.0.0.1:{clamd.port}", f"inet:127.0.0.1:{clamd.port}"):
        verdict = judge(INFECTED, using(name))
        assert "Postsift.Test" in verdict.reasons[-1].text and verdict.score == 100
        assert outcome(judge(CLEAN, using(name))) == ("accept", [])
    with pytest.raises(PolicyError, match="HOST:PORT"):
        judge(CLEAN, using("clamd.ctl"))


@pytest.mark.parametrize(
    ("policy", "envelope", "action"),
    [
        ('[origin]\nallow_unverified = ["sender.test"]', {}, "reject"),
        ('[origin]\nskip_networks = ["203.0.113.9"]', {}, "reject"),
        ('[[rules]]\nname = "ALL"\nattachment_name = "."\naction = "accept"', {}, "reject"),
        ("", {"login": "pat"}, "reject"),
        ("", {"recipients": ("postmaster@example.org", "pat@example.org")}, "reject"),
        ('[origin]\ntrusted_relays = ["203.0.113.9"]', {}, "quarantine"),
        ('on_virus = "quarantine"', {}, "quarantine"),
        ('on_virus = "tag"', {"login": "pat"}, "tag"),
        ("[actions]\nobserve = true", {"login": "pat"}, "accept"),
    ],
)
def test_nobody_is_excused(clamd, judge, policy, envelope, action):
    verdict = judge(INFECTED, using(clamd.socket, policy), **OUTSIDE, **envelope)
    assert outcome(verdict) == (action, ["VIRUS"])
    assert {each.action for each in verdict.recipients} <= {action}
    assert action != "tag" or verdict.marks_message


def test_limits_and_heuristics_are_no_infection(clamd, judge):
    deep = b"innermost"
    for level in range(8):
        deep = zipped({f"{level}.zip": deep})
    for raw in (carrying({"a.zip": deep}), carrying({"large.bin": bytes(3_000_000)})):
        action, codes = outcome(judge(raw, using(clamd.socket, 'on_error = "tempfail"')))
        assert action in ("accept", "tag") and codes == ["CLAMAV_LIMIT"]
        assert judge(raw, using(clamd.socket, 'on_limit = "reject"')).reply.code == "552"
    suspect = judge(carrying({"a.bin": SUSPECT}), using(clamd.socket))
    assert outcome(suspect) == ("accept", ["CLAMAV_HEURISTIC"])
    assert suspect.score == pytest.approx(judge(CLEAN).score + 2.5)


def test_a_clamd_that_is_down_or_hangs_follows_its_own_setting(folder, stand_in):
    def verdict(raw, where, more):
        policy = parse_policy(using(where, more) + NO_DNS, folder)
        return scan(Envelope(), raw, policy, stand_in, clock=Clock(time.monotonic() + 0.5))

    with socket.create_server(("127.0.0.1", 0)) as deaf:
        for where in (folder / "none.ctl", f"127.0.0.1:{deaf.getsockname()[1]}"):
            passed = verdict(CLEAN, where, '[actions]\non_error = "tempfail"')
            assert (*outcome(passed), passed.faults) == ("accept", ["CLAMAV_FAILED"], ("clamav",))
            assert verdict(CLEAN, where, 'on_error = "tempfail"').reply.code == "451"
            assert outcome(verdict(mail(), where, 'on_error = "tempfail"')) == ("accept", [])


def test_clamd_works_beside_a_check_that_uses_up_the_time(clamd, stand_in, monkeypatch, tmp_path):
    monkeypatch.setitem(content.CHECK.steps, Phase.BODY, Step(lambda _: time.sleep(1.1), None))
    policy = parse_policy(using(clamd.socket) + NO_DNS, tmp_path)
    verdict = scan(Envelope(), INFECTED, policy, stand_in, clock=Clock(time.monotonic() + 1))
    assert outcome(verdict) == ("reject", ["VIRUS"])


def test_through_postfix_and_in_doctor(folder):
    listen = Postfix.socket_in(folder)
    with ExitStack() as stack:
        clamd = stack.enter_context(Clamd(folder))
        policy = using(clamd.socket, 'on_error = "tempfail"\ntimeout = 2')
        daemon = stack.enter_context(Daemon(folder, policy, listen=listen))
        postfix = stack.enter_context(Postfix(folder, daemon.address))
        site = f"--policy={daemon.policy}", f"--state={daemon.state}"

        def reply(raw, login=None):
            with postfix.smtp_from("203.0.113.9", login) as smtp:
                try:
                    smtp.sendmail("a@sender.test", TO, raw)
                except smtplib.SMTPDataError as error:
                    return error.smtp_code
            return 250

        def doctor(status):
            options = f"--milter={listen}", f"--postfix-config={postfix.config}"
            return postsift("doctor", *site, *options, status=status, env=postfix.environment)

        def rejected():
            return postsift("history", *site, "--action=reject", "--json").splitlines()

        assert [reply(INFECTED), reply(INFECTED, "pat"), reply(CLEAN, "pat")] == [550, 550, 250]
        assert b"X-Spam" not in postfix.delivered(1)[0]
        wait_for(lambda: len(rejected()) == 2, "the history")
        assert {json.loads(line)["stage"] for line in rejected()} == {"virus"}
        assert "clamd found Postsift.Test" in daemon.log.read_text()
        (folder / "new.toml").write_text(using(clamd.socket, 'on_virus = "tag"') + NO_DNS)
        assert postsift("policy", "preview", *site, folder / "new.toml").count("reject -> tag") == 2
        assert "scans, but has no official signatures" in doctor(0)
        clamd.socket.chmod(0o600)
        assert "for the service's user, nobody: Permission denied" in doctor(1)
        clamd.socket.chmod(0o666)
        clamd.process.send_signal(signal.SIGSTOP)
        assert [reply(CLEAN), reply(mail())] == [451, 250]
        clamd.stop()
        assert reply(CLEAN) == 451
        assert "Connection refused" in doctor(1)


def test_through_sendmail(folder, clamd):
    with (
        Daemon(folder, using(f"127.0.0.1:{clamd.port}")) as daemon,
        Sendmail(folder, daemon.address) as sendmail,
        sendmail.smtp() as smtp,
    ):
        with pytest.raises(smtplib.SMTPDataError, match=r"550.*contains a virus"):
            smtp.sendmail("a@sender.test", TO, INFECTED)
        smtp.sendmail("a@sender.test", TO, CLEAN)
        assert len(sendmail.delivered(1)) == 1


def test_a_held_virus_is_not_offered_to_its_recipient(folder, clamd):
    listen, port = Postfix.socket_in(folder), free_port()
    policy = using(clamd.socket, 'on_virus = "quarantine"')
    policy += f'[quarantine]\nsmtp = "127.0.0.1:{port}"\nadmin = "admin@example.org"\n'
    with (
        Daemon(folder, policy, listen=listen) as daemon,
        Postfix(folder, daemon.address, port=port) as postfix,
        postfix.smtp() as smtp,
    ):
        smtp.sendmail("a@sender.test", TO, INFECTED)
        postsift("quarantine", "digest", f"--policy={daemon.policy}", f"--state={daemon.state}")
        (digest,) = postfix.delivered(1)
        assert b"X-Original-To: admin@example.org" in digest and b"it holds a virus" in digest
