"""Importing another filter's settings, and comparing verdicts with it."""

import json
import random
import shutil

import pytest

from postsift.engine.checks.rules import Rules
from postsift.engine.errors import PostsiftError
from postsift.engine.policy.load import load_policy
from postsift.engine.scan import scan
from postsift.engine.site import Site
from postsift.engine.verdict import Envelope
from tests.rigs.commands import run
from tests.rigs.common import NO_DNS, ROOT, wait_for
from tests.rigs.daemon import Daemon, fate
from tests.rigs.mail import gtube, mail

CASES = ROOT / "tests/cases"
DEFAULT = (ROOT / "policies/default.toml").read_text().replace("enabled = true", "enabled = false")


@pytest.fixture
def policy(tmp_path):
    (tmp_path / "policy.toml").write_text(DEFAULT)
    return tmp_path / "policy.toml"


@pytest.fixture
def points(policy, stand_in):
    def points(*arguments, **fields):
        verdict = scan(Envelope(), mail(*arguments, **fields), load_policy(policy), stand_in)
        names = {rule.name for rule in load_policy(policy)[Rules]}
        return sum(reason.points for reason in verdict.reasons if reason.code in names)

    return points


def carry(policy, kind, path, *options):
    """Twice, and the second time must change nothing."""
    said = run("import", kind, path, f"--policy={policy}", *options)
    once = policy.read_bytes()
    assert "Nothing new" in run("import", kind, path, f"--policy={policy}", *options)
    assert policy.read_bytes() == once
    assert "is valid" in run("policy", "check", f"--policy={policy}")
    return said


def lines_left(said, file):
    left = said.partition("Not carried:")[2].partition("\n\n")[0]
    places = (line.partition(f"{file}, line ")[2] for line in left.split("\n"))
    return sorted({int(place.partition(":")[0]) for place in places if place})


def test_spamassassin(policy, points):
    assert "Would go" in run(
        "import", "spamassassin", CASES / "spamassassin", "--dry-run", f"--policy={policy}"
    )
    assert policy.read_text() == DEFAULT
    said = carry(policy, "spamassassin", CASES / "spamassassin")
    found = load_policy(policy)
    assert lines_left(said, "local.cf") == [4, 6, 9, 13, 14, 15, 27, 33, 34, 35, 40, 43, 46]
    assert [line.split("`")[1].split()[0] for line in said.split("\n") if "WIDER" in line] == [
        "whitelist_from_rcvd",
        "welcomelist_from_spf",
    ]
    assert " ".join(found.origin.allow) == (
        "friend@partner.test shop.test *.news.test bank.test lists.test spf.test"
    )
    assert not found.origin.allow_unverified
    for sender in ("spam1@example.net", "a@bad.test", "casino@a.test", "a@mycasino.test"):
        assert found.lists.block[0].find(sender)
    assert found.origin.trusted_relays[:3] == ("192.0.2.0/26", "192.0.2.128/25", "198.51.100.7")
    thresholds = [found.for_recipient(f"{to}@example.org").thresholds.tag for to in ("a", "sales")]
    assert thresholds == [6.5, 12.5]
    assert {line for line in DEFAULT.split("\n") if "#" in line} < {*policy.read_text().split("\n")}
    assert points(subject="YOU HAVE WON") == 4.5
    assert (points("ACT NOW #1"), points("act now #1")) == (1, 0)
    assert (points("see http://bad.test/a"), points("see http://notbad.test/a")) == (2, 0)
    assert (
        points("salary") == points(author="hr@a.test") == points("salary", author="hr@a.test") == 3
    )
    assert points("salary", headers="List-Id: <a.test>\n") == 0


def test_rspamd(policy, points):
    said = carry(policy, "rspamd", CASES / "rspamd")
    found = load_policy(policy)
    assert (found.actions.tag, found.actions.reject) == (7, 18.5)
    assert (found.origin.allow, found.origin.allow_unverified) == (("partner.test",), ())
    assert found.origin.block == ("203.0.113.0/28", "2001:db8::1", "spam*@example.net", "bad.test")
    assert found.origin.trusted_relays == ("192.168.0.0/16", "fd00::/8")
    assert lines_left(said, "multimap.conf") == [18, 19, 26]
    assert lines_left(said, "allow.map") == [3, 4]
    assert points(subject="You won") == 4
    assert (points(headers="X-Mailer: Bulk 7\n"), points(author="a@mild.test")) == (2.5, 0)
    assert (points("salary"), points("salary", headers="List-Id: <a.test>\n")) == (3, 0)


def test_one_users_settings_hold_for_nobody_else(policy, tmp_path):
    prefs = tmp_path / "user_prefs"
    prefs.write_text("required_score 3\r\nwhitelist_from a@b.test\r\nbody OWN /x/\r\n", "utf-16")
    assert "--for" in run("import", "spamassassin", prefs, f"--policy={policy}", status=1)
    said = carry(policy, "spamassassin", prefs, "--for=Pat@example.org", "--unverified")
    found = load_policy(policy)
    own = found.for_recipient("pat@example.org")
    assert (found.actions.tag, own.thresholds.tag, lines_left(said, "user_prefs")) == (5, 3, [3])
    assert own.scopes[0].allow_unverified[0].find("a@b.test") and not (found.lists or found[Rules])


def test_a_long_list_gets_a_file_and_the_admins_own_rule_stays(policy, tmp_path):
    policy.write_text(f'{NO_DNS}[[rules]]\nname = "own"\ntext = "a"\npoints = 1')
    lines = [f"blacklist_from s{number}*@a.test" for number in range(600)]
    lines += ["body OWN /b/", "meta BOTH !OWN", "body BLOCKED /c/"]
    (tmp_path / "a.cf").write_text("\n".join(lines))
    assert lines_left(carry(policy, "spamassassin", tmp_path / "a.cf"), "a.cf") == [601, 602]
    found = load_policy(policy)
    assert found.origin.block_files and found.lists.block[0].find("s599x@a.test")
    assert [rule.name for rule in found[Rules]] == ["own", "OLD_BLOCKED"]


@pytest.mark.parametrize("kind", ["spamassassin", "rspamd"])
def test_damaged_settings_never_spoil_the_policy(kind, policy, tmp_path):
    chance, copy = random.Random(1), shutil.copytree(CASES / kind, tmp_path / kind)
    files = {path: path.read_bytes() for path in sorted(copy.rglob("*.*")) if path.is_file()}
    for _ in range(30):
        policy.write_text("")
        for path, data in files.items():
            damaged = bytearray(data)
            for _ in range(chance.randrange(len(data) // 300 + 2) * (chance.random() < 0.5)):
                damaged[chance.randrange(len(data))] = chance.choice(b"\0\n\xff\\'\"*@!({[}/ -.9")
            path.write_bytes(damaged)
        try:
            Site(None, policy).carry_over(kind, copy, "", False, True)
        except PostsiftError as error:
            assert "not valid UCL" in str(error) and not policy.read_text()
        load_policy(policy)


def test_the_two_verdicts_are_compared(folder):
    marked = {
        "X-Spam-Status: Yes, score=7.5 required=5.0\n": gtube,
        "X-Spam-Status: No, score=-0.1 required=5.0\n": gtube,
        "X-Spamd-Result: default: False [6.20 / 15.00]\nX-Rspamd-Action: add header\n": mail,
        "X-Spam: Yes\n": gtube,
        "": mail,
    }
    with Daemon(folder, "actions.observe = true") as daemon:
        assert {fate(daemon.send(make(headers=h))) for h, make in marked.items()} == {"accept"}
        state = f"--state={daemon.state}"
        wait_for(lambda: run("history", state).count("\n") == len(marked), "the history")
    table = [line.split() for line in run("history", "--compare", state).split("\n")[1:4]]
    assert table == [["spam", "2", "1"], ["good", "1", "0"], ["no", "mark", "0", "1"]]
    lines = run("history", "--compare", "--json", state).split("\n")
    disputed = [json.loads(line) for line in lines if line.startswith("{")]
    assert [(each["queue_id"], each["old_filter"]) for each in disputed] == [
        ("Q3", {"is_spam": True, "score": 6.2}),
        ("Q2", {"is_spam": False, "score": -0.1}),
    ]
