from hypothesis import given
from hypothesis import strategies as st

from postsift.engine.content.guard import Guard, TierMargins
from postsift.engine.content.model import TAG_POINTS, Calibration

CALIBRATION = Calibration(0.0, 1.0, 2.0, 0.0, 0.0, 0.0)
GUARD = Guard(CALIBRATION, CALIBRATION, vouched=-0.5)
MARGIN, POINTS, SIGNS = st.floats(-3, 3), st.floats(-30, 30), st.floats(-1, 8)
OWN = st.none() | MARGIN


@given(MARGIN, MARGIN, MARGIN, POINTS, POINTS, SIGNS)
def test_the_site_alone_never_flags(own, anchored, prior, site, starter, signs):
    margins = TierMargins(own, anchored, prior)
    others = max(CALIBRATION.points(margins.cautious), starter) + signs
    assert GUARD.total(margins, site, starter, signs) <= max(others, TAG_POINTS / 2)


@given(OWN, MARGIN, POINTS, st.floats(TAG_POINTS, 30))
def test_the_starter_stands_unless_the_site_vouches_or_both_are_unsure(
    own, anchored, site, starter
):
    total = GUARD.total(TierMargins(own, anchored, 1.0), site, starter, 0.0)
    if own is not None and own < GUARD.vouched:
        assert total <= site
    elif own is None or site >= TAG_POINTS:
        assert total >= starter
    else:
        assert total >= TAG_POINTS or starter < 8


def test_the_site_overrules_what_the_starter_barely_flags():
    margins = TierMargins(0.0, -0.5, 1.0)
    assert GUARD.total(margins, 0.0, 6.5, 0.0) < TAG_POINTS <= GUARD.total(margins, 4.0, 6.5, 0.0)


def test_what_both_take_for_spam_is_flagged_though_the_starter_missed_it():
    assert GUARD.total(TierMargins(1.0, 2.0, 0.4), 9.0, -1.0, 0.0) == 7.0


@given(MARGIN, POINTS, SIGNS)
def test_junk_alone_only_adds_and_too_little_to_tag(anchored, starter, signs):
    lift = GUARD.total(TierMargins(None, anchored, 0.0), 0.0, starter, signs) - (starter + signs)
    assert lift == 0 if anchored <= 0 else 0 <= lift < TAG_POINTS
