import pytest

from postsift.engine.policy.load import PolicyError, parse_policy
from tests.rigs.mail import PITCH, VARIANT, mail

MAP = """\
# who reads what
example.net anything
sales@example.org   pat@example.org
P.Smith@example.org
    sales@example.org   # goes on
team@example.org    pat@example.org, sam@example.org
all@example.org     team@example.org
sam@example.org     sam@example.org
@example.net        @example.org
webmaster: pat, /var/mail/archive
tickets: "|/usr/bin/queue --for pat"
ping@example.org pong@example.org
pong@example.org ping@example.org
"""
PATS = ["sales@example.org", "p.smith+x@example.org", "pat@example.net", "webmaster@example.org"]
NOT_PATS = ["team@example.org", "all@example.org", "sam@example.net", "tickets@example.org"]


@pytest.fixture
def aliases(tmp_path):
    (tmp_path / "virtual").write_text(MAP)
    return f'site.aliases = "hash:{tmp_path}/virtual"\n'


def test_corrections_and_lists_follow_a_users_aliases(judge, taught, aliases):
    feedback = taught((mail(PITCH), True, "pat@example.org"))
    lists = aliases + '[recipients."pat@example.org"]\nblock = ["other.test"]\n'
    for to in (*PATS, *NOT_PATS, "ping@example.org"):
        corrected = judge(mail(VARIANT), aliases, feedback, recipients=(to,))
        listed = judge(mail(author="b@other.test"), lists, recipients=(to,))
        wanted = ("tag", "reject") if to in PATS else ("accept", "accept")
        assert (corrected.action, listed.action) == wanted, to


@pytest.mark.parametrize("name", ["sales@example.org", "pat@example.net", "webmaster"])
def test_a_correction_under_an_alias_is_its_owners(judge, taught, aliases, name):
    feedback = taught((mail(PITCH), True, name))
    for to, action in (("pat", "tag"), ("p.smith", "tag"), ("sam", "accept")):
        verdict = judge(mail(PITCH), aliases, feedback, recipients=(f"{to}@example.org",))
        assert verdict.action == action


@pytest.mark.parametrize(
    "entries", ["info@shop.test sam\n@shop.test pat", "info@shop.test pat@elsewhere.test"]
)
def test_a_namesake_or_a_catch_all_has_no_say(judge, taught, aliases, tmp_path, entries):
    (tmp_path / "virtual").write_text(entries)
    feedback = taught((mail(PITCH), True, "pat"))
    verdict = judge(mail(PITCH), aliases, feedback, recipients=("info@shop.test",))
    assert verdict.action == "accept"


def test_a_quoted_name_is_read_whole(tmp_path, aliases):
    (tmp_path / "virtual").write_text('"john smith": john')
    assert parse_policy(aliases, tmp_path / "policy.toml").aliases.targets == {"john smith": "john"}


def test_aliases_are_no_quorum(judge, taught, aliases):
    names = ("pat@example.org", "sales@example.org", "p.smith@example.org")
    feedback = taught(*((mail(PITCH), True, name) for name in names), policy=aliases)
    verdict = judge(mail(PITCH), aliases, feedback, recipients=("sam@example.org",))
    assert verdict.action == "accept"


@pytest.mark.parametrize(
    "saved",
    [
        MAP.replace("\n", "\r\n").encode("utf-8-sig"),
        MAP.replace("   ", "\t").upper().encode("utf-16"),
        ("\n \n" + MAP.replace("\n", "\n\n")).rstrip().encode(),
    ],
    ids=["bom and crlf", "utf-16, tabs and capitals", "empty lines"],
)
def test_a_map_reads_the_same_however_it_is_saved(tmp_path, aliases, saved):
    clean = parse_policy(aliases, tmp_path / "policy.toml")
    (tmp_path / "virtual").write_bytes(saved)
    assert parse_policy(aliases, tmp_path / "policy.toml").aliases == clean.aliases
    assert tmp_path / "virtual" in clean.files


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a@example.org b@example.org\nlonely\n", "line 2: 'lonely'"),
        (b"/^pat-.*@example.org$/ pat\n", "patterns are not read"),
        (b"\0\0\0\0a\x15\x06\0", "name the text file"),
    ],
)
def test_a_bad_map_names_the_cause(tmp_path, aliases, content, cause):
    (tmp_path / "virtual").write_bytes(content)
    with pytest.raises(PolicyError, match=cause):
        parse_policy(aliases, tmp_path / "policy.toml")
