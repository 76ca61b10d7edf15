"""Holding, releasing and splitting through real Postfix and Sendmail, with the real commands."""

import base64
import email
import email.policy
import re
import smtplib

import dkim
import nacl.signing
import pytest

from tests.rigs.common import open_folder, wait_for
from tests.rigs.gateway import HOLDS, HOLDS_TOO, OPEN, REFUSES, TAGS, gateway
from tests.rigs.mail import SPAM_TEXT, gtube, mail
from tests.rigs.mtas import Postfix, Sendmail

KEY = nacl.signing.SigningKey(bytes(32))
POSTFIX = """smtputf8_enable = yes
local_header_rewrite_clients = permit_inet_interfaces
"""
MORE = '[actions]\nsubject_prefix = "[SPAM]"\n[origin]\nblock = ["late.test"]'
AWKWARD = mail(
    SPAM_TEXT + ".\n..two\n.one\nspace \n\n\tGrüße \udce9\udcff\n" + "long " * 150 + "\n\n\n",
    subject="Grüße,\n\t  folded  ",
    headers="X-Tight:none\nX-Wide:   three\n more\nX-Spam-Flag: YES\n",
)


@pytest.fixture(scope="module", params=[Postfix, Sendmail])
def site(request):
    options = {"settings": POSTFIX} if request.param is Postfix else {}
    with open_folder() as folder, gateway(request.param, folder, MORE, **options) as running:
        yield running


def signed(raw):
    names = [b"from", b"to", b"subject", b"x-wide", b"message-id", b"sender"]
    return (
        dkim.sign(
            raw,
            b"s1",
            b"sender.test",
            base64.b64encode(bytes(KEY)),
            canonicalize=(b"simple", b"simple"),
            signature_algorithm=b"ed25519-sha256",
            include_headers=names,
        )
        + raw
    )


def verifies(delivered):
    record = b"v=DKIM1; k=ed25519; p=" + base64.b64encode(bytes(KEY.verify_key))
    return dkim.verify(delivered, dnsfunc=lambda name, timeout: record)


def head_of(delivered):
    return email.message_from_bytes(delivered, policy=email.policy.default)


def test_a_release_is_the_message_as_it_came_and_is_recorded(site):
    raw = signed(AWKWARD)
    site.send(raw, HOLDS, HOLDS_TOO)
    (held,) = site.held()
    assert sorted(held["recipients"]) == [HOLDS_TOO, HOLDS] and not site.mta.held()
    assert "X-Wide:   three" in site.run("quarantine", "show", held["id"])

    site.run("quarantine", "release", held["id"], f"--to={HOLDS}", env={"SUDO_USER": "alex"})
    delivered = site.copies(1)[HOLDS]
    assert verifies(delivered) and not re.search(rb"(?i)x-spam|x-postsift|\[SPAM", delivered)
    assert HOLDS_TOO.encode() not in delivered
    assert delivered.endswith(raw.replace(b"\r", b"").replace(b"X-Spam-Flag: YES\n", b""))
    handed_over, arrived = head_of(delivered).get_all("Received")
    # It came from this host, and so must look to a DKIM signer.
    assert "[127.0.0.1]" in handed_over and re.match(r"from mail.sender.test .*127.0.0.1", arrived)
    (entry,) = site.lines("history", f"--id={held['queue_id']}")
    assert entry["actions"] == {HOLDS: "released", HOLDS_TOO: "quarantine"}
    assert f"released to {HOLDS} by alex" in entry["reasons"][-1]["text"]

    assert "Learnt" in site.run("quarantine", "release", held["queue_id"], "--learn")
    assert verifies(site.copies(1)[HOLDS_TOO])
    assert [e["queue_id"] for e in site.lines("history", "--action=released")] == [held["queue_id"]]
    assert "it was released by" in site.run("quarantine", "release", held["id"], status=1)
    (correction,) = site.lines("history", "--corrections")
    assert correction["label"] == "ham" and not site.held()
    site.run("learn", "forget", f"--id={correction['id']}")


def test_each_recipient_gets_their_own_verdict_and_learns_of_no_other(site):
    everyone = OPEN, TAGS, "Holds+x@Example.ORG", REFUSES
    site.send(gtube(), *everyone)
    copies = site.copies(2)
    assert [head_of(copies[to])["X-Spam-Flag"] for to in (OPEN, TAGS)] == [None, "YES"]
    assert [head_of(copies[to])["Subject"] for to in (OPEN, TAGS)] == ["Notes", "[SPAM] Notes"]
    for to, raw in copies.items():
        assert [each for each in everyone if each.lower().encode() in raw.lower()] == [to]
        assert raw.count(b"X-Spam-Status") == 1 and not re.search(rb"KEPT|SHARED", raw)
    (held,) = site.held()
    assert sorted(held["recipients"]) == sorted(everyone[2:])
    (entry,) = site.lines("history", f"--id={held['queue_id']}")
    assert list(entry["actions"].values()) == ["accept", "tag", "quarantine", "quarantine"]

    site.run("quarantine", "delete", held["id"])
    assert not site.held() and site.run("quarantine", "release", held["id"], status=1)
    site.run("quarantine", "restore", held["id"], f"--to={REFUSES}")
    site.run("quarantine", "release", held["id"])
    assert list(site.copies(1)) == [REFUSES]
    for action in ("accept", "tag", "released"):
        assert site.lines("history", f"--action={action}")[0]["id"] == entry["id"]


@pytest.mark.parametrize(
    "address", ["<@relay.test:holds@example.org>", '<"holds"@example.org>', "holds@example.org"]
)
def test_any_form_of_an_address_is_taken_out(site, address):
    with site.mta.smtp() as smtp:
        smtp.ehlo()
        smtp.mail("")
        assert smtp.docmd("RCPT", f"TO:{address}")[0] == smtp.rcpt(TAGS)[0] == 250
        assert smtp.data(gtube())[0] == 250
    assert list(site.copies(1)) == [TAGS]
    (held,) = site.held()
    site.run("quarantine", "release", held["id"])
    ((to, raw),) = site.copies(1).items()
    assert "holds" in to and b"X-Spam" not in raw


def test_all_who_refuse_give_550_and_a_guessed_pass_gives_nothing(site):
    with pytest.raises(smtplib.SMTPDataError, match="550"):
        site.send(gtube(), REFUSES)
    token = "0" * 24
    site.send(gtube(headers=f"X-Postsift-Pass: {token}\n"), TAGS)
    raw = site.copies(1)[TAGS]
    assert b"X-Spam-Flag: YES" in raw and token.encode() not in raw
    with pytest.raises(smtplib.SMTPRecipientsRefused):
        site.send(gtube(), TAGS, sender="a@late.test", options=[f"ENVID=postsift.{token}"])


def test_a_digest_reaches_each_recipient_once_a_day(site):
    hostile = "=?utf-8?q?<img_src=3Dx>=1B[2J=0AID:_http://evil.test/?="
    site.send(gtube(subject=hostile), HOLDS)
    site.send(gtube(subject="the other"), HOLDS_TOO)
    names = {each["recipients"][0]: each["id"] for each in site.held()}
    shown = site.run("quarantine", "list") + site.run("quarantine", "show", names[HOLDS])
    assert "<img" in shown and "\x1b" not in shown
    site.run("quarantine", "digest")
    for to, raw in site.copies(2).items():
        digest = head_of(raw)
        text, html = (digest.get_body([kind]).get_content() for kind in ("plain", "html"))
        assert digest["X-Spam-Status"] is None and digest["Auto-Submitted"]
        for part in (text, html):
            assert [each for each, name in names.items() if name in part] == [to]
            assert not re.search("\x1b|http://|\nID: http", part)
        assert "<img" not in html and ("&lt;img" in html) == (to == HOLDS)
    site.send(gtube(subject="later"), HOLDS)
    assert "has had today's" in site.run("quarantine", "digest")
    site.run("quarantine", "digest", "--again")
    text = head_of(site.copies(1)[HOLDS]).get_body(["plain"]).get_content()
    assert "later" in text and names[HOLDS] not in text
    site.run("quarantine", "delete", *(each["id"] for each in site.held()))


def test_postfix_neither_bounces_nor_completes_a_release(folder):
    """Mail from 127.0.0.1 would get a Message-ID, which a signature may forbid."""
    settings = POSTFIX + f"transport_maps = inline:{{ {HOLDS_TOO}=missing: }}\n"
    settings += "maximal_queue_lifetime = 0\nvirtual_mailbox_domains = example.org, sender.test\n"
    with gateway(Postfix, folder, settings=settings) as site:
        raw = signed(gtube().replace(b"Message-ID: <1@sender.test>\r\n", b""))
        with smtplib.SMTP("127.0.0.1", site.mta.port, "a.test", 60, ("127.0.0.9", 0)) as smtp:
            assert not smtp.sendmail("jürgen@sender.test", [HOLDS, HOLDS_TOO], raw, ["SMTPUTF8"])
        site.run("quarantine", "release", site.held()[0]["id"])
        wait_for(lambda: re.search(r"status=expired[\s\S]*: removed", site.mta.log.read_text()))
        delivered = site.copies(1)[HOLDS]
        assert delivered.endswith(raw.replace(b"\r", b"")) and b"Message-Id" not in delivered
        assert "<jürgen@sender.test>".encode() in delivered and b"[127.0.0.9]" in delivered
        assert b"[127.0.0.25]" in delivered
        assert "non-delivery" not in site.mta.log.read_text()


def test_without_dsn_the_pass_is_taken_out_and_nobody_can_get_a_bounce(folder):
    settings = "smtpd_discard_ehlo_keywords = dsn\nmynetworks = 127.0.0.1\n"
    settings += "smtpd_client_restrictions = permit_mynetworks, reject"
    with gateway(Postfix, folder, settings=settings) as site:
        site.send(gtube(), HOLDS)
        site.run("quarantine", "release", site.held()[0]["id"])
        delivered = site.copies(1)[HOLDS]
        assert delivered.startswith(b"Return-Path: <>")
        assert delivered.endswith(gtube().replace(b"\r", b"")) and b"Postsift-" not in delivered
        options = f"--milter={site.daemon.address}", f"--postfix-config={site.mta.config}"
        report = site.run("doctor", *options, env=site.mta.environment)
        assert "offers no DSN" in report and "the quarantine takes" in report


def test_odd_addresses_and_bytes_stop_neither_digests_nor_releases(folder):
    odd = ['"a =?utf-8?q?=0ABcc:_x?="', '"(\\"<"', "grüße", "pat+1", "Pat+2"]
    raw = gtube() + b"bare\n.\nline feed, a NUL \0 and a \r.\r return\r\n" + b"y" * 3000 + b"\r\n"
    raw += b".a large message\r\n" * 200_000
    with gateway(Postfix, folder, "[actions]\nquarantine = 5", settings=POSTFIX) as site:
        outcome = site.daemon.send(raw, to=[f"{each}@example.org" for each in odd], lets_go=True)
        assert outcome.is_discarded
        site.run("quarantine", "digest")
        assert not any(b"\nBcc" in each for each in site.copies(4).values())
        assert len(site.held("--to=pat+3@example.org")[0]["recipients"]) == 2
        site.run("quarantine", "release", outcome.queue_id)
        body = raw.partition(b"\r\n\r\n")[2].replace(b"\r\n", b"\n")
        for delivered in site.copies(5).values():
            # Postfix itself makes a space of a stray CR.
            assert delivered.replace(b"\r", b" ").endswith(body.replace(b"\r", b" "))


def test_without_site_domains_no_digest_goes_to_a_stranger(folder):
    """This Postfix has no SMTP client, so what it routes to one stays in its queue."""
    settings = "default_transport = smtp\nmynetworks = 127.0.0.0/8 10.0.0.5 192.0.2.5\n"
    settings += "virtual_mailbox_domains = example.org, own.test\nrelay_domains = behind.test\n"
    settings += "transport_maps = inline:{ behind.test=smtp:[10.0.0.9], far.test=smtp:[10.0.0.8] }"
    with gateway(Postfix, folder, "[actions]\nquarantine = 5", settings=settings) as site:
        for client, to in (
            ("10.0.0.5", ["a@else.test", "b@far.test", "c@own.test", "g@lists.example.org"]),
            ("192.0.2.5", ["d@else.test"]),
            ("203.0.113.9", ["e@behind.test"]),
        ):
            with site.mta.smtp_from(client) as smtp:
                assert not smtp.sendmail("app@example.org", to, gtube())
        assert site.daemon.send(
            gtube(), to=["f@else.test"], ip="127.0.0.1", port=0, lets_go=True
        ).is_discarded
        assert sorted(site.run("quarantine", "digest").splitlines()) == [
            "Told admin@example.org of 4 held messages.",
            "Told c@own.test of 1 held message.",
            "Told e@behind.test of 1 held message.",
            "Told g@lists.example.org of 1 held message.",
        ]
