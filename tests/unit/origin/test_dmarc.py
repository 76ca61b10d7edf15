"""RFC 9989. The sender's SPF record is what vouches for a domain here."""

import pytest

from postsift.engine.origin.results import Result
from tests.rigs.mail import mail

PASSES = "v=spf1 +all"


def publish(zone, records):
    zone.records |= {f"_dmarc.{name}": f"v=DMARC1; {tags}" for name, tags in records.items()}


def verdict(found):
    policy = found.dmarc_failure and found.dmarc_failure.policy
    return "/".join(filter(None, [*(r.outcome for r in found.of("dmarc")), policy]))


@pytest.mark.parametrize(
    ("tags", "author", "expected"),
    [
        ("p=reject", "shop.test", "fail/reject"),
        ("P = Reject ; pct=100; t=n", "shop.test", "fail/reject"),
        ("p=reject; pct=0", "shop.test", "fail/quarantine"),
        ("p=quarantine; pct=0", "shop.test", "fail/none"),
        ("p=quarantine; pct=25", "shop.test", "fail/none"),
        ("p=quarantine; pct=some", "shop.test", "fail/quarantine"),
        ("p=quarantine; t=y", "shop.test", "fail/none"),
        ("p=reject; t=y; pct=0", "shop.test", "fail/quarantine"),
        ("p=none; sp=quarantine; np=reject", "shop.test", "fail/none"),
        ("p=none; sp=quarantine; np=reject", "real.shop.test", "fail/quarantine"),
        ("p=none; sp=quarantine; np=reject", "invented.shop.test", "fail/reject"),
        ("p=none; np=reject", "real.shop.test", "fail/none"),
        ("p=none; sp=reject; t=y", "invented.shop.test", "fail/quarantine"),
        ("adkim=s", "shop.test", "none"),
        ("p=block", "shop.test", "none"),
        ("p=reject; np=block", "shop.test", "none"),
        ("rua=reports@shop.test", "shop.test", "none"),
        ("rua=mailto:reports@shop.test", "shop.test", "fail/none"),
        ("sp=reject; rua=mailto:reports@shop.test", "real.shop.test", "fail/none"),
    ],
)
def test_the_policy_that_applies(zone, verify, tags, author, expected):
    publish(zone, {"shop.test": tags})
    zone.records["real.shop.test"] = "192.0.2.1"
    assert verdict(verify(mail(author=f"a@{author}"))) == expected


@pytest.mark.parametrize(
    ("own", "expected"),
    [
        (["v=DMARC1; p=none", "v=spf1 -all"], "fail/none"),
        (["v=DMARC1; p=none", "v=DMARC1; p=quarantine"], "fail/reject"),
        (["v=dmarc1; p=none"], "fail/reject"),
        (["v=DMARC12; p=none"], "fail/reject"),
        (["p=none; v=DMARC1"], "fail/reject"),
    ],
)
def test_the_walk_goes_past_what_is_not_one_record(zone, verify, own, expected):
    publish(zone, {"shop.test": "p=reject"})
    zone.records["_dmarc.news.shop.test"] = own
    assert verdict(verify(mail(author="a@news.shop.test"))) == expected


@pytest.mark.parametrize(
    ("records", "sender", "expected"),
    [
        ({"uni.test": "p=reject"}, "b.law.uni.test", "pass"),
        ({"uni.test": "p=reject; aspf=s"}, "b.art.uni.test", "fail/reject"),
        ({"uni.test": "p=reject", "art.uni.test": "p=none"}, "other.test", "fail/reject"),
        ({"uni.test": "p=reject", "art.uni.test": "p=none; psd=n"}, "uni.test", "fail/none"),
        ({"uni.test": "p=reject", "art.uni.test": "p=none; psd=n"}, "b.art.uni.test", "pass"),
        ({"uni.test": "p=reject", "law.uni.test": "p=none; psd=n"}, "law.uni.test", "fail/reject"),
        ({"art.uni.test": "p=reject"}, "other.test", "fail/reject"),
        ({"uni.test": "p=reject; psd=y"}, "law.uni.test", "fail/reject"),
        ({"uni.test": "p=reject; psd=y"}, "b.art.uni.test", "pass"),
        ({"test": "p=reject; psd=y"}, "other.test", "fail/reject"),
        ({"test": "p=reject; psd=y", "uni.test": "p=none"}, "other.test", "fail/none"),
    ],
)
def test_the_tree_walk(zone, verify, records, sender, expected):
    publish(zone, records)
    zone.records[sender] = PASSES
    found = verify(mail(author="a@a.art.uni.test"), f"b@{sender}")
    assert (verdict(found), found.author == "proven") == (expected, expected == "pass")


def test_a_walk_asks_eight_questions_at_most(zone, verify):
    verify(mail(author="a@a.b.c.d.e.f.g.h.i.j.mail.shop.test"), None)
    assert sorted(name.count(".") for name in set(zone.asked)) == [1, 2, 3, 4, 5, 6, 7, 13]


def test_the_usual_message_needs_three_questions(zone, verify):
    publish(zone, {"shop.test": "p=reject; np=reject"})
    zone.records["shop.test"] = PASSES
    zone.failing.add("_dmarc.test")
    assert verdict(verify(mail(author="a@shop.test"), "b@shop.test")) == "pass"
    assert set(zone.asked) <= {"shop.test", "_dmarc.shop.test", "_dmarc.test"}


def test_tenants_of_a_public_suffix_do_not_prove_each_other(zone, verify):
    publish(zone, {"github.io": "p=reject"})
    zone.records["forger.github.io"] = PASSES
    assert verify(mail(author="a@friend.github.io"), "b@forger.github.io").author == "unproven"


@pytest.mark.parametrize(
    ("sender", "expected"), [("b.shop.test", "temperror"), ("forger.test", "fail/reject")]
)
def test_only_the_owners_broken_dns_excuses_a_failure(zone, verify, sender, expected):
    publish(zone, {"shop.test": "p=reject"})
    zone.records[sender] = PASSES
    zone.failing.add(f"_dmarc.{sender}")
    assert verdict(verify(mail(author="a@shop.test"), f"b@{sender}")) == expected


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"author": "a@own.test, b@bank.test"}, "pass/fail/reject"),
        ({"author": "b@bank.test", "headers": "From: a@own.test\n"}, "pass/fail/reject"),
        ({"author": "a@mild.test, b@bank.test"}, "fail/fail/reject"),
        ({"author": "a@own.test, b@own.test"}, "pass"),
        ({"author": ", ".join(f"a@{n}.own.test" for n in range(6))}, "pass/" * 5 + "fail"),
    ],
)
def test_every_from_domain_is_judged(zone, verify, fields, expected):
    publish(zone, {"own.test": "p=none", "mild.test": "p=none", "bank.test": "p=reject"})
    zone.records["own.test"] = PASSES
    found = verify(mail(**fields), "a@own.test")
    assert (verdict(found), found.author) == (expected, "unproven")


def test_with_no_envelope_dmarc_fails_only_if_spf_is_known(zone, verify):
    publish(zone, {"shop.test": "p=reject"})
    raw = mail(author="a@shop.test")
    assert verdict(verify(raw, None)) == "none"
    assert verdict(verify(raw, None, [Result("spf", "pass", "other.test")])) == "fail/reject"


def test_the_record_says_more_than_a_verifier(zone, verify):
    publish(zone, {"shop.test": "p=quarantine; t=y"})
    stated = Result("dmarc", "fail", "shop.test")
    assert verdict(verify(mail(author="a@shop.test"), believed=[stated])) == "fail/none"
