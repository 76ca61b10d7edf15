import random

import pytest

from tests.rigs.mail import (
    HAM_TEXT,
    NOTICE,
    PITCH,
    VARIANT,
    mail,
    multipart,
    random_text,
    reworded_pitch,
)

SIMILAR = PITCH[:130] + " Prices start at forty pounds, and we also mend gates, sheds and fences."


def test_near_duplicates_follow_and_similar_mail_moves(judge, taught):
    feedback = taught((mail(PITCH), True, ""))
    for raw in (mail(PITCH), mail(VARIANT, author="b@other.test")):
        verdict = judge(raw, feedback=feedback)
        assert (judge(raw).action, verdict.action, verdict.stage) == ("accept", "tag", "feedback")
    assert 1 < judge(mail(SIMILAR), feedback=feedback).score - judge(mail(SIMILAR)).score <= 10.001


@pytest.mark.parametrize(
    ("wrong", "other"),
    [
        (PITCH, HAM_TEXT),
        (
            "ご注文ありがとうございます。商品は明日発送いたします。",
            "来週の会議は火曜日に変更になりましたのでお知らせいたします。",
        ),
        (
            "您的订单已经发货，预计周五送达，请注意查收。",
            "下周的会议改到周二上午，请大家准时参加。",
        ),
        ("", "Thanks"),
    ],
)
def test_wrong_corrections_do_not_swing_unrelated_mail(judge, taught, wrong, other):
    feedback = taught(*((mail(wrong + " x" * n, "One"), True, "") for n in range(5)))
    raw = mail(other, "Other", "b@other.test")
    assert judge(raw, feedback=feedback).score == pytest.approx(judge(raw).score, abs=0.5)


def test_a_campaign_is_learnt_from_a_few_of_its_messages(judge, taught):
    feedback = taught(*((reworded_pitch(seed), True, "") for seed in range(8)))
    for raw in map(reworded_pitch, range(90, 95)):
        policy = "actions.reject = 5.5"
        assert (judge(raw).action, judge(raw, policy, feedback).action) == ("accept", "tag")
        assert judge(raw, "points.similar = 0", feedback).score == judge(raw).score
    # Built just like the campaign, but in other words.
    assert judge(mail(), feedback=feedback).action == "accept"


def test_feedback_alone_never_rejects_or_holds(judge, taught):
    feedback = taught((mail(PITCH), True, ""))
    for raw in (mail(PITCH), mail(SIMILAR)):
        just_above = judge(raw).score + 0.5
        policy = f"[actions]\nreject = {just_above}\nquarantine = {just_above}"
        assert judge(raw, policy, feedback).action == "tag"


def test_a_rescued_notice_does_not_clear_its_copies(judge, taught):
    feedback = taught((mail(NOTICE), False, ""))
    assert judge(mail(NOTICE.replace("40%", "45%")), feedback=feedback).action == "accept"
    program = b'Content-Type: application/zip; name="a.zip"\r\n\r\n'
    for copy in (
        mail(NOTICE, author="a@other.test"),
        mail(NOTICE.replace("bank.test", "evil.test")),
        mail(NOTICE + "https://bank.test/a\n" * 60 + "https://evil.test/"),
        mail(NOTICE, headers="Reply-To: a@evil.test\n"),
        mail(NOTICE + "<form action='https://evil.test/'>", kind="text/html"),
        mail(NOTICE + "<meta http-equiv=Refresh content='0;url=//evil.test'>", kind="text/html"),
        mail(NOTICE + "<a href='mailto:a@evil.test?subject=x'>reply</a>", kind="text/html"),
        b"From: a@sender.test\r\n" + multipart(mail(NOTICE), program),
    ):
        assert judge(copy, feedback=feedback).score == judge(copy).score


def test_a_users_correction_is_their_own_until_three_agree(judge, taught):
    def actions(*lessons):
        people = ("pat+news@example.org", "sam@example.org")
        return [judge(mail(PITCH), "", taught(*lessons), recipients=(to,)).action for to in people]

    pat, others = (mail(PITCH), True, "pat@example.org"), [(mail(VARIANT), True, u) for u in "ab"]
    assert actions(pat) == actions((mail(PITCH), True, "pat")) == ["tag", "accept"]
    assert actions(pat, (mail(VARIANT), True, "pat@example.org"), others[0]) == ["tag", "accept"]
    assert actions(pat, *others) == ["tag", "tag"]
    assert actions(pat, *others, (mail(PITCH), False, "sam")) == ["tag", "accept"]
    assert actions(pat, *others, (mail(PITCH), False, "")) == ["tag", "accept"]


def test_a_correction_is_found_among_thousands(judge, taught):
    chance = random.Random(0)
    noise = [(mail(random_text(chance, True) + PITCH[:60]), True, "") for _ in range(2000)]
    assert (
        judge(mail(VARIANT), feedback=taught((mail(PITCH), True, ""), *noise)).stage == "feedback"
    )


@pytest.mark.parametrize(
    ("names", "action"),
    [
        ("pat pat@example.org pat+news@example.org", "accept"),
        ("pat@example.org pat@example.net pat@example.com", "accept"),
        ("pat kim@example.org lee+x@example.org", "tag"),
    ],
)
def test_a_quorum_counts_people(judge, taught, names, action):
    feedback = taught(*((mail(PITCH), True, name) for name in names.split()))
    assert judge(mail(PITCH), "", feedback, recipients=("sam@example.org",)).action == action
