"""Hard evidence against credit, thresholds, corrections and the allow list."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from postsift.engine.feedback.feedback import Feedback
from postsift.engine.feedback.lesson import correction_of, read_lesson
from tests.rigs.fraud import (
    INBOX,
    STRANGER,
    after_sending,
    codes,
    fixed_model,
    letter,
    publish,
    verdict_on,
)
from tests.rigs.mail import nested

PARTNER = "pat@partner.example"
PROGRAM = letter(PARTNER, file="Invoice.pdf.exe")
STRICT = "[actions]\nreject = 15\n"
ALLOW = f'[origin]\nallow_unverified = ["{PARTNER}"]\n'


def rule(*lines, name="MINE"):
    return "\n".join(["[[rules]]", f'name = "{name}"', *lines, ""])


def rescued(raw):
    return Feedback().with_corrections(
        [correction_of(read_lesson(raw, ""), "", False, 0, fixed_model())]
    )


@given(st.floats(-100, 4), st.floats(0.01, 4))
def test_a_program_is_tagged_whatever_the_text_and_scores_still_rank(points, more):
    low, high = (verdict_on(PROGRAM, STRICT, points=p) for p in (points, points + more))
    assert low.action == high.action == "tag"
    assert 5 < low.score < high.score


def test_bad_text_adds_to_it():
    assert verdict_on(PROGRAM, STRICT, points=11.0).action == "reject"


@pytest.mark.parametrize(("points", "action"), [(0, "accept"), (4, "accept"), (20, "reject")])
def test_the_policy_sets_its_points(points, action):
    verdict = verdict_on(PROGRAM, f"{STRICT}[points]\nexecutable = {points}\n")
    assert verdict.action == action and ("NO_CREDIT" in codes(verdict)) == bool(points)


def test_credit_that_a_sender_can_arrange_does_not_count(zone):
    publish(zone, "partner.example")
    known = after_sending(INBOX, PARTNER, headers="Message-ID: <question@harbourmill.example>\r\n")
    raw = b"In-Reply-To: <question@harbourmill.example>\r\n" + PROGRAM
    verdict = verdict_on(raw, rule("subject = 'notes'", "points = -9"), zone, known)
    assert verdict.action == "tag" and {"REPLY", "ALIGNED", "MINE"} <= codes(verdict)


@pytest.mark.parametrize("effect", ['action = "accept"', 'reasons = "EXECUTABLE"\npoints = -5'])
@pytest.mark.parametrize("lists", ["", ALLOW])
def test_a_rule_can_excuse_a_program(lists, effect):
    policy = lists + rule("from_address = '^pat@'", effect)
    assert verdict_on(PROGRAM, policy).action == "accept"


@pytest.mark.parametrize(
    ("tag", "action"), [(3, "tag"), (8, "tag"), (15, "accept"), ("false", "accept")]
)
def test_a_raised_threshold_spares_no_program(tag, action):
    policy = f'[recipients."{INBOX}"]\ntag = {tag}\n'
    assert verdict_on(PROGRAM, policy).action == action


def test_the_lift_to_a_threshold_never_holds_mail():
    assert verdict_on(PROGRAM, "[actions]\ntag = 8\nquarantine = 8\n").action == "tag"


@pytest.mark.parametrize("file", ["a.exe", "a.iso"])
@pytest.mark.parametrize("to", [(INBOX,), ("postmaster@harbourmill.example",), (INBOX, "b@b.test")])
def test_an_allowed_program_is_tagged_and_no_worse(file, to):
    verdict = verdict_on(letter(PARTNER, file=file), STRICT + ALLOW, points=40.0, recipients=to)
    assert [each.action for each in (verdict, *verdict.recipients)] == ["tag"] * (len(to) + 1)
    assert "ALLOW_SET_ASIDE" in codes(verdict)


@pytest.mark.parametrize(
    ("raw", "policy"),
    [
        (letter(PARTNER, file="a.pdf"), ""),
        (PROGRAM, "[points]\nexecutable = 0\n"),
        (f"From: {PARTNER}\r\n".encode() + nested(500), ""),
    ],
    ids=["document", "switched-off", "past-a-limit"],
)
def test_other_allowed_mail_is_accepted(raw, policy):
    verdict = verdict_on(raw, ALLOW + policy, points=40.0)
    assert (verdict.action, verdict.score, codes(verdict)) == ("accept", -100, {"ALLOWED"})


def test_a_correction_clears_that_message_and_authenticated_repeats(zone):
    publish(zone, "partner.example", "reject")
    repeat, feedback = b"Message-ID: <2@partner.example>\r\n" + PROGRAM, rescued(PROGRAM)
    for policy in ("", ALLOW, "[actions]\ntag = 8\n"):
        assert verdict_on(PROGRAM, policy, feedback=feedback).action == "accept"
        assert verdict_on(repeat, policy, zone, feedback).action == "accept"
        assert verdict_on(repeat, policy, feedback=feedback).action == "tag"


def test_a_correction_does_not_clear_a_forged_copy(zone):
    publish(zone, "partner.example", "reject")
    copy, feedback = b"Message-ID: <2@x.test>\r\n" + letter(PARTNER), rescued(letter(PARTNER))
    assert verdict_on(copy, "", zone, feedback, client_ip=STRANGER).action == "tag"


@pytest.mark.parametrize(
    ("points", "action"), [([6], "tag"), ([3, 3], "tag"), ([4], "accept"), ([6, -6], "accept")]
)
def test_rules_that_add_up_to_a_tag_tag_friendly_text(points, action):
    rules = [rule("subject = 'notes'", f"points = {p}", name=f"R{n}") for n, p in enumerate(points)]
    verdict = verdict_on(letter(PARTNER), "".join(rules))
    assert verdict.action == action and ("NO_CREDIT" in codes(verdict)) == (action == "tag")


@pytest.mark.parametrize(
    ("effect", "action"),
    [("points = 6", "tag"), ("points = 2", "accept"), ('action = "reject"', "reject")],
)
def test_a_rule_can_apply_to_allowed_mail(effect, action):
    policy = ALLOW + rule("subject = 'notes'", effect)
    assert codes(verdict_on(letter(PARTNER), policy)) == {"ALLOWED"}
    verdict = verdict_on(letter(PARTNER), policy + "also_allowed = true\n", points=40.0)
    assert (verdict.action, codes(verdict)) == (action, {"ALLOWED", "MINE"})


def test_a_rule_for_allowed_mail_can_refuse_a_program():
    refusal = rule("attachment_name = 'exe$'", 'action = "reject"', "also_allowed = true")
    assert verdict_on(PROGRAM, ALLOW + refusal).action == "reject"
