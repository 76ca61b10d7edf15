"""What the shipped weights must get right, and how a tier reads the ends of a text."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from postsift.engine.content import STARTER
from postsift.engine.content.explain import attention, weightiest
from postsift.engine.content.extract import END_CHARS, Extract, ends
from postsift.engine.content.features import features
from postsift.engine.content.model_files import load_model, save_model
from postsift.engine.scan import scan
from postsift.engine.settings.policy import Policy
from postsift.engine.verdict import Envelope
from tests.rigs.mail import HAM_TEXT, SPAM_TEXT, mail

GOOD_TEXT = (HAM_TEXT * 20)[:1500]


@pytest.fixture(scope="module")
def shipped():
    return load_model(STARTER)


def action(model, raw):
    return scan(Envelope(), raw, Policy(), model).action


@given(st.lists(st.text("ab \n", max_size=900), max_size=5).map("".join))
def test_the_ends_are_those_of_the_text_without_its_spacing(text):
    plain = " ".join(text.split())
    first, *others = ends(Extract("Hi", text, headers="to: a"))
    assert (first.subject, first.headers) == ("Hi", "")
    expected = [plain[:END_CHARS], plain[-END_CHARS:]] if others else [plain]
    assert [part.text for part in (first, *others)] == expected


@pytest.mark.parametrize("text", [f"{SPAM_TEXT}\n{GOOD_TEXT}", f"{GOOD_TEXT}\n{SPAM_TEXT}"])
def test_good_text_at_one_end_hides_nothing(shipped, text):
    assert action(shipped, mail(text)) == "tag"
    read = Extract("Notes", text)
    assert any(word in SPAM_TEXT.lower() for word in weightiest(shipped, read)[0])
    assert "unclaimed" in dict(attention(shipped, read))
    whole = replace(shipped.fast[0], reads_ends=False)
    assert whole.margin(features(read)) < shipped.fast_margin(features(read))


@pytest.mark.parametrize(
    ("subject", "text"),
    [
        ("Hello", "Hello, this is a test message."),
        ("Thank you", "Dear Mr Smith, thank you for your time today. Kind regards, Ann"),
        ("Hola", "Hola Pedro, ¿cómo estás? Un abrazo"),
        ("你好", "王老师您好，明天下午的会议改到三点，请查收附件。谢谢"),
    ],
)
def test_a_short_letter_from_a_free_mailbox_is_good(shipped, subject, text):
    assert action(shipped, mail(text, subject, "Ann Lee <ann.lee@gmail.com>")) == "accept"


def test_saving_keeps_how_a_model_reads(shipped, tmp_path):
    save_model(shipped, tmp_path, 1, 1)
    again = load_model(tmp_path)
    assert again.fast[0].reads_ends and again.second.reads_ends
    assert again.calibration == shipped.calibration
