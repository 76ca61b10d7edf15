"""Who is counted, deferred and blocked, with the clock in the test's hands."""

import os
import time
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from postsift.engine import first_seen
from postsift.engine.counters import Counters
from postsift.engine.feedback.contacts import contacts_made
from postsift.engine.feedback.feedback import Feedback
from postsift.engine.feedback.suspensions import Suspension
from postsift.engine.mail.message import read_head
from postsift.engine.policy.load import parse_policy
from postsift.engine.scan import scan
from postsift.engine.store.recording import entry_of
from postsift.engine.verdict import Envelope
from tests.rigs.common import NO_DNS
from tests.rigs.mail import SPAM_TEXT, VERIFIER, mail, nested, proven

SPAM = mail(SPAM_TEXT)
GREY = "[greylist]\npoints = -5\n"
STRANGER = Envelope("203.0.113.9", "mx.sender.test", "a@sender.test", ("inbox@example.org",))
USER = Envelope("198.51.100.20", "home", "pat@example.org", ("kim@else.test",), "Pat")


class Gateway:
    def __init__(self, model, monkeypatch):
        self.model, self.counters, self.now = model, Counters(), time.time()
        monkeypatch.setattr(time, "time", lambda: self.now)

    def verdict(self, raw, policy, envelope=STRANGER, feedback=None, **changes):
        self.counters.first_seen.set_working(True)
        policy = parse_policy(policy + NO_DNS, Path())
        envelope = replace(envelope, **changes)
        return scan(
            envelope, raw, policy, self.model, feedback or Feedback(), counters=self.counters
        )

    def __call__(self, *given, **changes):
        return self.verdict(*given, **changes).action


@pytest.fixture
def gateway(stand_in, monkeypatch):
    return Gateway(stand_in, monkeypatch)


@pytest.mark.parametrize(
    ("policy", "changes"),
    [
        ('[origin]\nallow_unverified = ["sender.test"]', {}),
        ('[origin]\ntrusted_relays = ["203.0.113.9"]', {}),
        ('[origin]\nskip_networks = ["203.0.113.9"]', {}),
        ("[origin]\nscan_authenticated = true", {"login": "pat"}),
        ("[actions]\nobserve = true", {}),
        ("[actions]\nreject = 6", {}),
        ('[[rules]]\nname = "A"\nsubject = "."\naction = "accept"', {}),
        (
            '[recipients."b@example.org"]\nallow_unverified = ["sender.test"]',
            {"recipients": ("a@example.org", "b@example.org")},
        ),
        ("", {"recipients": ("postmaster@example.org",)}),
        ("", {"client_ip": "127.0.0.1", "is_local": True}),
        ("", {"client_ip": "10.1.2.3"}),
        ("", {"client_ip": ""}),
    ],
)
def test_who_never_waits(gateway, policy, changes):
    raw = mail(SPAM_TEXT, headers="Received: from a (a [192.0.2.5]) by relay; now\n")
    assert gateway(raw, GREY + policy, **changes) != "tempfail"
    assert gateway(raw, GREY, sender="other@sender.test") == "tempfail"


def test_correspondents_and_senders_in_good_standing_never_wait(gateway, taught):
    written = replace(USER, recipients=("a@sender.test",))
    known = Feedback(contacts=set(contacts_made(written, read_head(mail()))))
    assert gateway(SPAM, GREY, STRANGER, known) == "tag"
    rescued = taught((proven(), False, "inbox@example.org"))
    assert gateway(proven(SPAM_TEXT), GREY + VERIFIER, STRANGER, rescued) == "accept"
    assert gateway(proven(SPAM_TEXT, author="news@github.com"), GREY + VERIFIER) != "tempfail"
    assert gateway(proven(SPAM_TEXT), GREY + VERIFIER) == "tempfail"


def test_a_retry_passes_at_the_delay_however_it_is_split_or_signed(gateway):
    to = tuple(f"u{number}@example.org" for number in range(50))
    assert gateway(SPAM, GREY, sender="prvs=1111=a@sender.test", recipients=to) == "tempfail"
    gateway.now += 299
    assert gateway(SPAM, GREY, recipients=to) == "tempfail"
    gateway.now += 1.001
    for each in to:
        assert gateway(SPAM, GREY, sender="prvs=2222=a@sender.test", recipients=(each,)) == "tag"
    gateway.now += first_seen.KEPT_SECONDS
    assert gateway(SPAM, GREY, recipients=to) == "tempfail"


def test_a_flood_fills_the_greylist_only_so_far_and_makes_nobody_wait_twice(gateway, monkeypatch):
    monkeypatch.setattr(first_seen, "MOST", 20)
    actions = [gateway(SPAM, GREY, sender=f"s{number}@sender.test") for number in range(30)]
    assert actions == ["tempfail"] * 20 + ["tag"] * 10
    gateway.now += 301
    gateway.counters.first_seen.drop_oldest()
    assert gateway(SPAM, GREY, sender="s0@sender.test") == "tag"


def test_no_hour_sees_more_than_the_limit(stand_in):
    @given(st.lists(st.tuples(st.integers(0, 1500), st.integers(1, 12)), max_size=30))
    def holds(sendings):
        with pytest.MonkeyPatch.context() as patch:
            gateway, passed = Gateway(stand_in, patch), []
            for pause, amount in sendings:
                gateway.now += pause
                within = [sum(n for at, n in passed if at > gateway.now - s) for s in (3600, 4201)]
                if gateway.counters.take("pat", amount, 20):
                    assert within[0] + amount <= 20
                    passed.append((gateway.now, amount))
                else:
                    assert within[1] + amount > 20

    holds()


def test_a_hosts_workers_see_each_others_counts_without_the_database():
    counters = Counters()
    counters.share_with_children()
    if not (child := os.fork()):
        counters.hourly("pat", 7)
        os._exit(0)
    os.waitpid(child, 0)
    assert [counters.take("pat", n, 10) for n in (4, 3, 1)] == [False, True, False]
    assert (counters.hourly("kim"), list(counters.unsent().values())) == (0, [3])


def test_outbound_mail_is_unchanged_whatever_its_reading_meets(gateway):
    for raw in (SPAM, nested(200), b"", *[SPAM] * 10):
        verdict = gateway.verdict(raw, '[actions]\non_error = "tempfail"\nreject = 1', USER)
        assert (verdict.action, verdict.marks_message) == ("accept", False)
    assert [r.code for r in verdict.reasons][1:] == ["OUTBOUND_SPAM", "OUTBOUND_SPAM_RUN"]
    assert not entry_of(USER, verdict, "Q", parse_policy("", Path())).contacts


def test_observing_and_exempt_logins_defer_nothing_and_resume_counts_anew(gateway):
    strict = '[outbound]\nrecipients_per_hour = 6\non_spam = "tempfail"\n'
    actions = [gateway(raw, strict, USER) for raw in [SPAM] * 6 + [mail()] * 3]
    assert actions == ["accept"] * 4 + ["tempfail"] * 2 + ["accept"] * 2 + ["tempfail"]
    suspended = Feedback(suspensions={"pat": Suspension(True, "root", 1.0)})
    for feedback in (None, suspended):
        observed = gateway.verdict(SPAM, strict + "[actions]\nobserve = true", USER, feedback)
        assert (observed.action, observed.reasons[-1].code) == ("accept", "WOULD_TEMPFAIL")
    exempt = strict + 'exempt = ["PAT"]'
    assert (gateway(SPAM, exempt, USER), gateway(SPAM, exempt, USER, suspended)) == (
        "accept",
        "tempfail",
    )
    resumed = Feedback(suspensions={"pat": Suspension(False, "root", 2.0)})
    assert gateway(SPAM, strict, USER, resumed) == "accept"


@pytest.mark.parametrize(
    ("entry", "changes", "action"),
    [
        ("pat@example.org", {"sender": "Pat+x@example.org"}, "reject"),
        ("pat@example.org", {"sender": "other@example.org"}, "reject"),
        ("a@sender.test", {"recipients": ("postmaster@else.test", "kim@else.test")}, "reject"),
        ("pat@example.org", {"client_ip": "127.0.0.1"}, "reject"),
        ("example.org", {}, "accept"),
        ("198.51.100.0/24", {}, "accept"),
    ],
)
def test_a_block_on_an_address_holds_for_a_user_who_logs_in(gateway, entry, changes, action):
    policy = f'[origin]\nblock = ["{entry}"]\nskip_networks = ["127.0.0.1"]\n'
    assert gateway(mail(), policy + '[site]\ndomains = ["example.org"]', USER, **changes) == action
