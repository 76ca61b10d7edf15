import time
from datetime import datetime

import pytest

from postsift.engine.clock import parse_moment
from postsift.engine.settings.summary import SummarySettings

WEDNESDAY = datetime(2027, 1, 13, 15, 30)


@pytest.mark.parametrize(
    ("typed", "meant"),
    {
        "now": "01-13 15:30",
        "today": "01-13 00:00",
        " Yesterday ": "01-12 00:00",
        "yesterday 9:05": "01-12 09:05",
        "14:00": "01-13 14:00",
        "monday": "01-11 00:00",
        "Thu": "01-07 00:00",
        "wednesday": "01-13 00:00",
        "last wednesday": "01-06 00:00",
        "30m": "01-13 15:00",
        "-1.5h": "01-13 14:00",
        "an hour ago": "01-13 14:30",
        "2 days ago": "01-11 15:30",
        "1w": "01-06 15:30",
        "last week": "01-06 15:30",
        "2027-01-02 08:00": "01-02 08:00",
        "2027-01-02T08:00": "01-02 08:00",
    }.items(),
)
def test_times_as_people_type_them(typed, meant, monkeypatch):
    monkeypatch.setattr(time, "time", WEDNESDAY.timestamp)
    assert datetime.fromtimestamp(parse_moment(typed)) == datetime.fromisoformat(f"2027-{meant}")


@pytest.mark.parametrize("typed", ["", " ", "soon", "last", "last today", "25:00", "3 moons", "7"])
def test_other_words_get_the_forms(typed):
    with pytest.raises(ValueError, match="yesterday"):
        parse_moment(typed)


def test_the_next_summary_is_within_a_week():
    assert SummarySettings().first_after(WEDNESDAY) == datetime(2027, 1, 18, 7)
    for hour, day in ((15, 20), (16, 13)):
        settings = SummarySettings(day="wednesday", hour=hour)
        assert settings.first_after(WEDNESDAY) == datetime(2027, 1, day, hour)
