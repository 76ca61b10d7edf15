"""What a DMARC failure costs, with and without a list or a forwarder in between."""

import pytest

from tests.rigs.fraud import INBOX, STRANGER, after_sending, codes, letter, publish, verdict_on

BANK, LIST = "service@bank.example", "talk@lists.example"
LIST_ID = "List-Id: <talk.lists.example>\r\n"


@pytest.fixture(autouse=True)
def _records(zone):
    publish(zone, "bank.example", "reject", "-all")
    publish(zone, "lists.example")


@pytest.mark.parametrize(
    ("policy", "action"), [("reject", "tag"), ("quarantine", "tag"), ("none", "accept")]
)
def test_a_failure_is_hard_where_the_domain_asks_for_it(zone, policy, action):
    publish(zone, "bank.example", policy, "-all")
    assert verdict_on(letter(BANK), "[actions]\nreject = 15\n", zone).action == action


@pytest.mark.parametrize(
    ("said", "code"), [("", "DMARC_FAIL_UNSTATED"), ("(p=reject)", "DMARC_FAIL")]
)
def test_a_verifier_must_state_the_policy(said, code):
    raw = letter(BANK, headers=f"Authentication-Results: mx.test; dmarc=fail {said}\r\n")
    verdict = verdict_on(raw, '[authentication]\ntrusted_verifier = "mx.test"', client_ip=STRANGER)
    assert code in codes(verdict) and verdict.is_spam == bool(said)


def test_a_domain_cannot_hide_behind_others(zone):
    authors = ", ".join([*(f"a@{number}.example" for number in range(5)), BANK])
    assert "DMARC_FAIL" in codes(verdict_on(letter(authors), "", zone))


@pytest.mark.parametrize(
    ("to", "headers", "envelope", "code"),
    [
        (LIST, LIST_ID, {}, "DMARC_FAIL_FORWARDED"),
        (
            LIST,
            "",
            {"sender": "SRS0=a=b=bank.example=service@lists.example"},
            "DMARC_FAIL_FORWARDED",
        ),
        (BANK, LIST_ID + "List-Post: <https://lists.example/>\r\n", {}, "DMARC_FAIL_FORWARDED"),
        (BANK, "", {"sender": "SRS0=a=b=bank.example=s@lists.example"}, "DMARC_FAIL_FORWARDED"),
        (BANK, LIST_ID, {}, "DMARC_FAIL"),
        (LIST, "", {}, "DMARC_FAIL"),
        (INBOX, LIST_ID, {}, "DMARC_FAIL"),
        (f"{LIST}, {INBOX}", LIST_ID, {}, "DMARC_FAIL"),
        ("talk@elsewhere.example", LIST_ID, {}, "DMARC_FAIL"),
        (LIST, LIST_ID, {"client_ip": STRANGER}, "DMARC_FAIL"),
    ],
)
def test_only_an_authenticated_carrier_explains_a_failure(zone, to, headers, envelope, code):
    envelope = {"sender": "bounces@lists.example"} | envelope
    verdict = verdict_on(letter(BANK, to, headers), "", zone, **envelope)
    assert code in codes(verdict) and verdict.is_spam == (code == "DMARC_FAIL")


def test_a_list_that_the_site_writes_to_excuses_it(zone):
    raw, known = letter(BANK, LIST, LIST_ID), after_sending(INBOX, LIST)
    verdict = verdict_on(raw, "", zone, known, sender="bounces@lists.example")
    assert "KNOWN_FORWARDER" in codes(verdict) and not any("DMARC" in c for c in codes(verdict))
    assert verdict_on(raw, "", zone, known, sender="b@lists.example", client_ip=STRANGER).is_spam


@pytest.mark.parametrize(
    ("posted", "action"),
    [(LIST, "accept"), ("team@harbourmill.example", "accept"), ("a@lists.example", "tag")],
)
def test_a_known_list_may_carry_mail_that_names_the_recipient(zone, posted, action):
    publish(zone, "harbourmill.example")
    raw, known = (
        letter(BANK, INBOX, f"List-Post: <mailto:{posted}>\r\n"),
        after_sending(INBOX, LIST),
    )
    assert verdict_on(raw, "", zone, known, sender=posted).action == action
    assert verdict_on(raw, "", zone, known, sender=posted, client_ip=STRANGER).is_spam
