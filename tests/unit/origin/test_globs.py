import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from postsift.engine.origin.globs import Globs
from postsift.engine.origin.lists import EntryList, parse_entry
from postsift.engine.policy.reach import overreach
from tests.rigs.mail import mail


def listing(*entries):
    found = EntryList("list")
    for line, entry in enumerate(entries):
        found.add(parse_entry(entry), line)
    return found


@pytest.mark.parametrize(
    ("entry", "covered", "other"),
    [
        ("Spam*@Example.org", "spammer@example.org", "spam@example.org.test"),
        ("*shop@example.org", "myshop+news@example.org", "shopper@example.org"),
        ("a?c@example.org", "abc@example.org", "ac@example.org"),
        ("mail*.example.org", "x@mail7.example.org", "mail@x.example.org"),
        ("no*@*.bücher.test", "noreply@a.xn--bcher-kva.test", "no@xn--bcher-kva.test"),
        ("[a]*@example.org", "[a]b@example.org", "ab@example.org"),
    ],
)
def test_what_a_glob_covers(entry, covered, other):
    assert listing(entry).find(covered) and not listing(entry).find(other)
    assert parse_entry(parse_entry(entry)) == parse_entry(entry)


@pytest.mark.parametrize("entry", ["*", "*@*", "*.*", "?*@*.*", "192.0.2.*", "a*@", "a*@b@c.test"])
def test_one_that_covers_all_or_nothing_is_refused(entry):
    with pytest.raises(ValueError, match="an entry"):
        parse_entry(entry)


def test_a_glob_ranks_just_before_the_domain_that_covers_it():
    order = ["pat@a.b.test", "p*@a.b.test", "a.b.test", "p*@*.b.test", "*.b.test", "pat@*"]
    for start in range(len(order)):
        assert listing(*order[start:][::-1]).find("pat@a.b.test").entry == order[start]
    precisions = [listing(entry).find("pat@a.b.test").precision for entry in order]
    assert precisions == sorted(set(precisions), reverse=True)


@given(st.lists(st.text("ab*?", min_size=1, max_size=9)), st.text("ab", min_size=1, max_size=9))
def test_the_index_misses_nothing(patterns, local):
    globs = Globs()
    for pattern in patterns:
        globs.add(f"{pattern}@c")
    wanted = {p for p in patterns if re.fullmatch(p.replace("?", ".").replace("*", ".*"), local)}
    assert set(globs.matching(f"{local}@c")) == {f"{each}@c" for each in wanted}


def test_few_of_many_globs_are_tried():
    globs = Globs()
    for number in range(10_000):
        globs.add(f"user{number}x*@gmail.com")
        globs.add(f"*word{number}x*@*")
    assert list(globs.matching("user777xy@gmail.com")) == ["user777x*@gmail.com"]
    assert len(list(globs.candidates("user777xy@gmail.com"))) < 50


def test_an_allowed_glob_that_strangers_can_match_is_warned_of():
    for entry in ("*@*bank.com", "boss@*", "boss*@gmail.com", "a*@*.co.uk"):
        assert "anyone" in overreach("allow", parse_entry(entry), set())
    assert not overreach("allow", parse_entry("a*@*.bank.com"), set())


def test_a_blocked_glob_refuses_strangers_but_no_login(judge):
    policy, raw = 'origin.block = ["spam*@sender.test"]', mail(author="spammer@sender.test")
    assert judge(raw, policy).action == "reject"
    assert judge(raw, policy, login="pat").action == judge(mail(), policy).action == "accept"
