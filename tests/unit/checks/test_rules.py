"""Negation, and conditions on the sender, on authentication and on other reasons."""

import pytest

from postsift.engine.policy.load import PolicyError
from tests.rigs.fraud import STRANGER, codes, letter, publish, verdict_on

RAW = letter("=?utf-8?q?Zo=C3=AB_=D0=A0ayroll?= <desk@shop.example>", file="a.docm")
FIRST = "[[rules]]\nname = 'First'\nsubject = 'notes'\npoints = 0\n"


def matches(conditions, zone=None, raw=RAW, **envelope):
    policy = f"{FIRST}[[rules]]\nname = 'MINE'\npoints = 1\n{conditions}\n"
    return "MINE" in codes(verdict_on(raw, policy, zone, **envelope))


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        ("from_name = '^zoe payroll$'", True),
        ("from_name = '^Zoë'", True),
        ("from_name = '^Zoe\u0308 '", True),
        ("from_name = 'desk'", False),
        ("from_address = '^desk@shop\\.example$'", True),
        ("from_address = 'ayroll'", False),
        ("reasons = ['content', 'FIRST']", True),
        ("reasons = ['CONTENT', 'DMARC_FAIL']", False),
        ("unless = { subject = 'notes' }", False),
        ("unless = { subject = 'notes', text = 'absent' }", True),
        ("unless = [{ text = 'absent' }, { subject = 'notes' }]", False),
        ("unless.headers.List-Id = '.'", True),
        ("subject = 'absent'\nunless.reasons = 'DMARC_FAIL'", False),
        ("authenticated = false\nspf = 'none'", True),
    ],
)
def test_conditions(conditions, expected):
    assert matches(conditions) == expected


def test_a_name_may_stand_in_a_comment():
    assert matches("from_name = '^payroll$'", raw=letter("desk@shop.example (Payroll)"))


@pytest.mark.parametrize(
    "conditions", ["authenticated = true", "spf = 'Pass'", "unless.dmarc = ['fail', 'none']"]
)
def test_conditions_on_authentication(zone, conditions):
    publish(zone, "shop.example", "none")
    assert matches(conditions, zone) and not matches(conditions, zone, client_ip=STRANGER)


@pytest.mark.parametrize(
    ("conditions", "mistake"),
    [
        ("reasons = 'DMARK_FAIL'", "line 8: .* did you mean DMARC_FAIL"),
        ("reasons = 'MINE'", "no earlier rule"),
        ("reasons = 'LEARNED_HAM'", "given before the rules"),
        ("spf = 'passed'", 'must be "pass" or'),
        ("unless = 'notes'", "unless.*must be a table"),
        ("unless = {}", "needs at least one condition"),
        ("unless = { subjekt = 'a' }", "did you mean subject"),
        ("also_allowed = true", "a rule needs"),
    ],
)
def test_mistakes_are_named(conditions, mistake):
    with pytest.raises(PolicyError, match=mistake):
        matches(conditions)
