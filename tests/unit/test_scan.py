"""The way of a message: phases, faults, and the verdict for each recipient."""

import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from postsift.engine.checks import CHECKS, content, disguise
from postsift.engine.checks.check import Phase, Step
from postsift.engine.context import Ruling
from postsift.engine.verdict import Reply
from tests.rigs.common import ROOT
from tests.rigs.mail import PITCH, SPAM_TEXT, VARIANT, mail

PAT, SAM = BOTH = "pat@example.org", "sam@example.org"
PAT_BLOCKS = f'recipients."{PAT}".block = ["a@sender.test"]\n'


def actions(verdict):
    return verdict.action, {each.address: each.action for each in verdict.recipients}


def codes(verdict):
    return {reason.code for reason in verdict.reasons}


def test_one_users_block_does_not_tag_a_shared_copy(judge):
    verdict = judge(mail(PITCH), PAT_BLOCKS, recipients=BOTH)
    assert actions(verdict) == ("accept", {PAT: "reject", SAM: "accept"})
    assert verdict.score == judge(mail(PITCH)).score and "BLOCKED" not in codes(verdict)
    assert (verdict.reply, verdict.recipients[0].reply.code) == (None, "550")
    assert actions(judge(mail(SPAM_TEXT), PAT_BLOCKS, recipients=BOTH))[0] == "tag"


@pytest.mark.parametrize("text", [PITCH, VARIANT, PITCH[:130] + " We also mend gates."])
def test_one_users_correction_does_not_move_a_shared_copy(judge, taught, text):
    feedback = taught((mail(PITCH), True, PAT))
    alone, verdict = judge(mail(text)), judge(mail(text), "", feedback, recipients=BOTH)
    assert (verdict.action, verdict.score) == ("accept", alone.score)
    assert verdict.recipients[0].score > verdict.recipients[1].score == alone.score


def test_a_shared_copy_is_tagged_by_what_holds_for_all(judge, taught):
    for users in ([""], [PAT, SAM]):
        feedback = taught(*((mail(PITCH), True, user) for user in users))
        assert judge(mail(PITCH), "", feedback, recipients=BOTH).action == "tag"
    rescued = judge(mail(SPAM_TEXT), "", taught((mail(SPAM_TEXT), False, PAT)), recipients=BOTH)
    assert actions(rescued) == ("tag", {PAT: "accept", SAM: "tag"})
    assert "SHARED_COPY" in codes(rescued)


OWN_SETTINGS = ["tag = 5", 'block = ["sender.test"]', 'allow_unverified = ["sender.test"]']
OWN_SETTINGS += ["reject = 5", "quarantine = 5", "tag = false"]


@given(st.lists(st.sampled_from(OWN_SETTINGS), min_size=1, max_size=4), st.booleans())
def test_nobody_loses_mail_through_another_recipient(judge, settings, is_spam):
    raw, people = mail(SPAM_TEXT if is_spam else PITCH), [f"{n}@example.org" for n in "abcd"]
    people = people[: len(settings)]
    policy = "".join(f'recipients."{to}".{own}\n' for to, own in zip(people, settings, strict=True))
    shared, own = actions(judge(raw, policy, recipients=tuple(people)))
    assert own == {to: judge(raw, policy, recipients=(to,)).action for to in people}
    assert shared == judge(raw, policy, recipients=tuple(people[::-1])).action
    assert shared != "reject" or set(own.values()) == {"reject"}
    assert shared != "quarantine" or set(own.values()) <= {"quarantine", "reject"}
    assert is_spam or "accept" not in own.values() or shared == "accept"


def test_a_fault_costs_only_its_own_check(judge, monkeypatch):
    monkeypatch.setitem(disguise.CHECK.steps, Phase.BODY, Step(lambda context: 1 / 0, None))
    spam = judge(mail(SPAM_TEXT), 'actions = { reject = 5, on_error = "tempfail" }')
    assert (spam.action, spam.faults) == ("tag", ("disguise",))
    assert codes(spam) >= {"CONTENT", "CHECK_FAILED", "ONLY_TAGGED"}
    assert judge(mail(), 'actions.on_error = "tempfail"').action == "accept"


def test_without_the_model_mail_is_unscanned_unless_other_checks_flag_it(judge, monkeypatch):
    monkeypatch.setitem(content.CHECK.steps, Phase.BODY, Step(lambda context: 1 / 0, None))
    policy = 'actions.on_error = "tempfail"\n[[rules]]\nname = "X"\ntext = "benches"\npoints = 50'
    assert judge(mail(PITCH), policy).action == "tag"
    unscanned = judge(mail(), policy, recipients=(PAT,))
    assert (actions(unscanned), unscanned.reply.code) == (("tempfail", {PAT: "tempfail"}), "451")


@pytest.mark.parametrize(
    "ruling", [Ruling("discard", "rule"), Ruling("tempfail", "rule", Reply("450", "4.2.0", "Wait"))]
)
def test_a_check_can_defer_or_discard_for_one_recipient(judge, monkeypatch, ruling):
    def rule_for_the_first(context):
        context.recipients[0].ruling = ruling

    monkeypatch.setitem(disguise.CHECK.steps, Phase.BODY, Step(rule_for_the_first, None))
    alone = judge(mail(), recipients=(PAT,))
    assert (alone.action, alone.reply) == (ruling.action, ruling.reply)
    shared, own = actions(judge(mail(), recipients=BOTH))
    assert shared in ("accept", "tag") and own == {PAT: ruling.action, SAM: "accept"}


def test_every_file_of_checks_is_run():
    files = {path.stem for path in (ROOT / "engine/checks").glob("*.py")} - {"__init__", "check"}
    assert files == {check.name for check in CHECKS}


def test_the_check_in_the_contributors_page_works():
    page = (ROOT / "docs/architecture.md").read_text()
    (example,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    program = re.sub(r"(?m)^   ", "", example) + (
        "from postsift.engine import checks\n"
        "checks.CHECKS += (CHECK,)\n"
        "from postsift.cli import main\n"
        "main()"
    )
    policy = "crowd.size = 2\npoints.crowd = 70"
    command = [sys.executable, "-c", program, "check", "--policy=/dev/stdin", "--to=a", "--to=b"]
    sample = ROOT / "milter/harness/samples/01-colleague.eml"
    checked = subprocess.run([*command, sample], input=policy, capture_output=True, text=True)
    assert checked.stdout.startswith("tag") and "CROWD" in checked.stdout, checked.stderr
