import ipaddress
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from postsift.engine.networks import parse_ip
from postsift.engine.origin.lists import EntryList, parse_entry
from postsift.engine.policy.lint import warnings
from postsift.engine.policy.list_files import read_list_file
from postsift.engine.policy.load import load_policy
from postsift.engine.policy.reference import pages
from postsift.engine.settings.policy import Policy
from tests.rigs.common import NO_DNS, ROOT, postsift
from tests.rigs.mail import gtube, mail, multipart

POLICIES = ROOT / "policies"


def attached(name, kind="application/octet-stream"):
    return multipart(mail(), f'Content-Type: {kind}; name="{name}"\r\n\r\nAAAA'.encode())


def test_the_shipped_policies():
    assert replace(load_policy(POLICIES / "default.toml"), files=()) == Policy()
    assert load_policy(POLICIES / "strict.toml").actions.reject == 15
    assert load_policy(POLICIES / "observe.toml").actions.observe
    assert len(read_list_file(POLICIES / "example.list").entries.lines) == 6


def test_the_reference_is_current():
    for name, text in pages().items():
        assert (ROOT / "docs" / name).read_text() == text


def test_all_mistakes_are_reported_at_once(tmp_path):
    path = tmp_path / "p.toml"
    path.write_text("""tag = 4
[actions]
rejct = 15
on_error = "drop"
quarantine = true
[origin]
block = ["ok.test",
  "192.0.2.7/24", "two words"]
allow = "a.test"
block_files = ["missing.list"]
[dns]
servers = ["resolver:53"]
[recipients.example.org]
[[rules]]
name = "BACK"
text = '(a)\\1'
points = 1
[[rules]]
name = "EMPTY"
""")
    lines = postsift("policy", "check", path, status=1).splitlines()
    for number, text in (
        (1, "it belongs under [actions]"),
        (3, "did you mean reject?"),
        (4, 'actions.on_error = "drop": must be "accept" or "tempfail"'),
        (5, "must be points or false"),
        (8, "the network is 192.0.2.0/24"),
        (8, '"two words": an entry is an address'),
        (9, "must be a list"),
        (10, "missing.list: cannot be read"),
        (12, '"IP:PORT"'),
        (13, "in quotes"),
        (16, "RE2 says"),
        (18, "a rule needs"),
    ):
        assert any(f"{path}, line {number}: " in line and text in line for line in lines), text
    assert len(lines) == 12


def test_entries_that_can_never_match_are_named(tmp_path):
    (tmp_path / "p.toml").write_text(
        '[origin]\nallow = ["a.test", "192.0.2.1"]\nblock = ["192.0.2.1", "10.1.1.1"]\n'
        'skip_networks = ["10.0.0.0/8"]' + NO_DNS
    )
    found = warnings(load_policy(tmp_path / "p.toml"))
    assert [text.split(" entry ")[1].split()[0] for text in found] == [
        "a.test",
        "192.0.2.1",
        "10.1.1.1",
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_policy_from_a_windows_editor(tmp_path, encoding):
    text = '# Grüße\r\n[Actions]\r\nTag = 4\r\non_error = "TempFail"\r\n'
    (tmp_path / "p.toml").write_bytes(text.encode(encoding))
    actions = load_policy(tmp_path / "p.toml").actions
    assert (actions.tag, actions.on_error) == (4, "tempfail")


@pytest.mark.parametrize(
    "text",
    [
        "Blocked senders;;\r\n;;\r\nEntry;Why\r\na@x.test;asked twice\r\ny.test;2027-01-04\r\n",
        '"a@x.test",\n"@Y.test",\n',
        "A@x.test;\ny.test.;",
        "Pat <a@x.test>\n*@y.test\t# all of it",
    ],
)
def test_a_list_from_a_spreadsheet(tmp_path, text):
    (tmp_path / "list").write_bytes(text.encode())
    found = read_list_file(tmp_path / "list")
    assert (list(found.entries.lines), found.mistakes) == (["a@x.test", "y.test"], [])


def test_a_list_in_an_older_encoding_loses_only_its_notes(tmp_path):
    (tmp_path / "list").write_bytes("a@x.test;Grüße\nbücher.test;a shop\n".encode("cp1252"))
    found = read_list_file(tmp_path / "list")
    (mistake,) = found.mistakes
    assert list(found.entries.lines) == ["a@x.test"]
    assert "line 2" in mistake and "is not UTF-8" in mistake


def test_a_note_column_never_becomes_an_entry(tmp_path):
    (tmp_path / "list").write_text("Email,Domain\nx@mail.test,mail.test\n")
    found = read_list_file(tmp_path / "list")
    assert not found.entries.lines and "line 2" in found.mistakes[0]


@given(st.ip_addresses(), st.ip_addresses(), st.integers(0, 128))
def test_networks_agree_with_the_standard_library(base, other, prefix):
    network = ipaddress.ip_network((base, min(prefix, base.max_prefixlen)), strict=False)
    entries = EntryList("list")
    entries.add(parse_entry(str(network)), 1)
    for client in (network[0], network[-1], other):
        if not any(getattr(a, "ipv4_mapped", None) for a in (client, network[0])):
            assert bool(entries.find(parse_ip(str(client)))) == (client in network)


@pytest.mark.parametrize(
    ("lists", "action"),
    [
        ('allow_unverified = ["a@sender.test"]\nblock = ["sender.test"]', "accept"),
        ('allow_unverified = ["sender.test"]\nblock = ["a@sender.test"]', "reject"),
        ('allow_unverified = ["sender.test"]\nblock = ["sender.test"]', "reject"),
        ('allow = ["a@sender.test"]\nblock = ["sender.test"]', "reject"),
        ('allow = ["192.0.2.1"]\nblock = ["192.0.2.0/24"]', "accept"),
        ('allow = ["192.0.2.1"]\nblock = ["*.test"]', "reject"),
    ],
)
def test_precedence(judge, lists, action):
    verdict = judge(gtube(), "[origin]\n" + lists, client_ip="192.0.2.1", sender="a@sender.test")
    assert (verdict.action, verdict.stage) == (action, "origin")
    assert f"policy.toml, line {2 if action == 'accept' else 3})" in verdict.reasons[0].text


@pytest.mark.parametrize(
    ("patterns", "raw"),
    [
        ("subject = '^café'", mail(subject="=?utf-8?q?CAF=C3=89?=")),
        ("text = 'wire the money'", mail("wire <b>the</b>\nmoney", kind="text/html")),
        ("headers = { X-Mailer = 'bulk' }", mail(headers="x-mailer: Bulk 2\n")),
        (r"link_domain = '\.zip$'", mail("see https://files.zip/a")),
        (r"attachment_name = '\.docm$'", attached("a.docm")),
        ("attachment_type = '^video/'", attached("a", "video/mp4")),
        ("subject = 'Notes'\ntext = '(a+)+$'", mail("a" * 5000)),
    ],
)
def test_rules(judge, patterns, raw):
    rule = f'[[rules]]\nname = "MINE"\n{patterns}\n'
    assert judge(raw, rule + "points = 4").score == pytest.approx(judge(raw).score + 4)
    verdict = judge(raw, rule + 'action = "quarantine"')
    assert (verdict.action, verdict.stage, verdict.reasons[-1].code) == (
        "quarantine",
        "rule",
        "MINE",
    )
    assert judge(mail("a" * 5000 + "!"), rule + 'action = "reject"').stage != "rule"


@pytest.mark.parametrize(
    ("name", "is_program"),
    [("a.pdf.EXE", True), ("a.js. ", True), ("a.pdf", False), ("exe", False), ("pat@x.com", False)],
)
def test_programs_get_points(judge, name, is_program):
    assert ("EXECUTABLE" in [reason.code for reason in judge(attached(name)).reasons]) == is_program
