"""A trusted verifier's header, with DNS off."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from postsift.engine.mail.message import read_head
from postsift.engine.origin.authenticate import authenticate
from postsift.engine.origin.client import Client
from postsift.engine.origin.verifier import believed_results
from tests.rigs.mail import mail


def read(statements, author="shop.test", sender=None):
    believed = believed_results([f" mx.test; {statements}".encode()], "mx.test", author)
    head = read_head(mail(author=f"a@{author}"))
    return authenticate(head, Client(None, ""), sender, believed, None)


@pytest.mark.parametrize(
    ("details", "policy"),
    [
        ("", ""),
        ("(p=reject dis=none)", "reject"),
        ("(p=none dis=none)", "none"),
        ("(p=QUARANTINE sp=NONE dis=NONE)", "quarantine"),
        ("(p=quarantine,pct=0)", "none"),
        ("(p=reject t=y)", "quarantine"),
        ('reason="No valid SPF; p=none" (policy=reject)', "reject"),
        ("policy.dmarc=quarantine (p=reject)", "quarantine"),
        ("policy.applied-disposition=none policy.evaluated-disposition=reject", "reject"),
        ("action=none", "none"),
        ("action=oreject", "reject"),
        ("action=o.reject", "reject"),
        ("action=pct.quarantine", "none"),
        ("action=permerror", ""),
    ],
)
def test_the_policy_is_read_from_each_dialect(details, policy):
    for form in ("dmarc=fail {} header.from=shop.test", "dmarc=fail header.from=shop.test\n\t{}"):
        found = read(form.format(details))
        assert (
            found.dmarc_failure[1:3] == ("fail", "shop.test")
            and found.dmarc_failure.policy == policy
        )


def test_a_subdomain_gets_sp():
    header = "dmarc=fail(p=REJECT sp=NONE dis=NONE) header.from=shop.test"
    assert read(header, "news.shop.test").dmarc_failure.policy == "none"


@pytest.mark.parametrize(
    "header",
    [
        "spf=pass smtp.mailfrom=shop.test",
        "spf=pass (a (nested; dkim=fail) \\) comment) smtp.mailfrom=SRS0=a/b=c@bounce.shop.test",
        'spf=pass smtp.mailfrom="a b; c@shop.test" smtp.helo=other.test',
        'spf=pass smtp.mailfrom="" smtp.helo=mx.shop.test',
        "DKIM/1 = Pass header.i = @Shop.Test header.b=a/b+c=",
        "dmarc=pass action=none header.from=shop.test",
        "dkim=pass header.d=shop.test; dmarc=none header.from=shop.test;",
        "iprev; = ; dkim=pass header.d=shop.test; spf=fail (never closed",
    ],
)
def test_proof_with_an_unknown_sender(header):
    assert read(header).author == "proven"


@pytest.mark.parametrize(
    "header",
    [
        "spf=pass smtp.helo=shop.test; spf=fail smtp.mailfrom=other.test",
        "spf=pass smtp.mailfrom=other.test (smtp.mailfrom=shop.test)",
        "spf=pass smtp.mailfrom=shop.test smtp.mailfrom=other.test",
        'spf=pass smtp.mailfrom="a@shop.test"@other.test',
        'dkim=pass reason="a header.d=shop.test b"',
        'spf=none x="; dkim=pass header.d=shop.test',
        "spf=none (; dkim=pass header.d=shop.test",
        "spf=pass header.i=@shop.test",
        "dmarc=pass header.from=test",
        "dmarc=pass",
        "dkim=pass header.d=shop.test; dmarc=fail",
        f"({'x' * (16_000 - 40)}) dkim=pass header.d=shop.test.forger.test",
    ],
    ids=lambda header: header[-50:],
)
def test_what_proves_nothing(header):
    assert read(header).author == "unproven"


def test_the_verifier_names_a_sender_that_we_do_not_know():
    header = "spf=pass smtp.mailfrom=other.test"
    senders = (None, "a@other.test", "a@shop.test", "")
    proofs = [read(header, sender=sender).sender for sender in senders]
    assert proofs == ["proven", "proven", "unproven", "unproven"]


def test_an_empty_value_does_not_swallow_the_next_property():
    (result,) = read("spf=pass smtp.mailfrom= smtp.helo=mx.shop.test").results
    assert (result.domain, result.is_helo) == ("mx.shop.test", True)


@given(st.lists(st.sampled_from([*'();"\\ =@', "dkim=pass", "header.d=shop.test"])).map("".join))
def test_nothing_escapes_from_a_quoted_sender(local):
    quoted = local.replace("\\", "\\\\").replace('"', '\\"')
    found = read(f'spf=pass smtp.mailfrom="{quoted}"@other.test')
    assert [result[:3] for result in found.results] == [("spf", "pass", "other.test")]
