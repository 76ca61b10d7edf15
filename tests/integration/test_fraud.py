"""The cases in tests/cases/fraud against dnsmasq, and names that the daemon learns."""

import json
import tomllib

import pytest

from postsift.engine.policy.load import parse_policy
from postsift.engine.scan import scan
from postsift.engine.verdict import Envelope
from tests.rigs.common import ROOT, open_folder, postsift, wait_for
from tests.rigs.daemon import Daemon
from tests.rigs.dns import Dns
from tests.rigs.fraud import INBOX, PERMITTED, fixed_model, letter

CASES = ROOT / "tests/cases/fraud"
EXPECTED = json.loads((CASES / "expected.json").read_text())
SITE = (CASES / "policy.toml").read_text()


@pytest.fixture(scope="module")
def dns():
    records = (CASES / "dnsmasq.conf").read_text().splitlines()
    with open_folder() as folder, Dns(folder, {}, {}, [], records) as server:
        yield server


@pytest.mark.parametrize("name", EXPECTED)
def test_a_case_under_each_policy_and_model(name, dns, starter):
    case, raw = EXPECTED[name], (CASES / f"{name}.eml").read_bytes()
    envelope = Envelope(case["ip"], "mx.sender.test", case["mail_from"], (case["to"],))
    released = (CASES / "default-0.1.0.toml").read_text()
    released = released.replace(
        "servers = []", f"servers = {tomllib.loads(dns.policy)['dns']['servers']}"
    )
    strict = (ROOT / "policies/strict.toml").read_text()
    for text in (SITE + dns.policy, released + SITE, strict + SITE + dns.policy):
        policy = parse_policy(text, CASES / "policy.toml")
        assert policy.dns.servers
        for model in (starter, fixed_model(-30.0), fixed_model(0.0)):
            verdict = scan(envelope, raw, policy, model)
            assert verdict.action == case["action"], verdict.reasons


def test_check_gives_the_reason(dns, tmp_path):
    (tmp_path / "p.toml").write_text(SITE + dns.policy)
    options = [f"--policy={tmp_path}/p.toml", f"--ip={PERMITTED}", f"--to={INBOX}"]
    shown = postsift("check", "--json", *options, CASES / "boss-name-look-alike.eml")
    assert "passes for 'Alex Example'" in shown and json.loads(shown)["action"] == "tag"


def test_the_daemon_learns_names_and_a_preview_tries_new_ones(dns, folder):
    def reasons(author, **more):
        address = author.partition("<")[2].rstrip(">")
        outcome = daemon.send(letter(author), address, to=[INBOX], ip=PERMITTED, **more)
        return daemon.logged(outcome)["reasons"]

    with Daemon(folder, dns.policy) as daemon:
        assert "COLLEAGUE_NAME" not in reasons("Sam Sample <s1@freemail.example>")
        reasons("Alex Example <alex@harbourmill.example>")
        reasons("Robin Model <rm1@harbourmill.example>", login="robin")
        for name in ("Alex Example", "Robin Model"):
            author = f"{name} <x@freemail.example>"
            wait_for(lambda author=author: "COLLEAGUE_NAME" in reasons(author), "the name")
    (folder / "new.toml").write_text('[site.people]\n"Sam Sample" = []' + dns.policy)
    changes = postsift(
        "policy",
        "preview",
        folder / "new.toml",
        f"--state={daemon.state}",
        f"--policy={daemon.policy}",
    )
    assert "s1@freemail.example" in changes
