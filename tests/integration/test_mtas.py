"""The same mail through real Postfix, real Sendmail and the harness."""

import email
import smtplib
from contextlib import ExitStack

import pytest

from postsift.sockets import Address
from tests.rigs.common import NO_SMTP, free_port, open_folder, wait_for
from tests.rigs.daemon import Daemon
from tests.rigs.mail import HAM_TEXT, SPAM_TEXT, gtube, mail
from tests.rigs.mtas import Harness, Postfix, Sendmail

TO = ["inbox@example.org"]
POLICY = f"""
[actions]
reject = 500
subject_prefix = "[SPAM]"
[origin]
block = ["blocked.test"]
[[rules]]
name = "HOLD"
subject = "hold me"
action = "quarantine"
{NO_SMTP}megabytes = 0
"""


def start(stack, kind, folder, policy=POLICY, **options):
    listen = Postfix.socket_in(folder) if kind is Postfix else None
    daemon = stack.enter_context(Daemon(folder, policy, listen=listen))
    return daemon, stack.enter_context(kind(folder, daemon.address, **options))


@pytest.fixture(scope="module", params=[Postfix, Sendmail, Harness])
def mta(request):
    with ExitStack() as stack:
        yield start(stack, request.param, stack.enter_context(open_folder()))[1]


def deliver(mta, raw):
    with mta.smtp() as smtp:
        smtp.sendmail("a@sender.test", TO, raw, ["BODY=8BITMIME"])
    (delivered,) = mta.delivered(1)
    return email.message_from_bytes(delivered), delivered.partition(b"\n\n")[2]


def test_ham_arrives_with_its_body_unchanged(mta):
    text = HAM_TEXT + ".a line with a dot\ntrailing space \n\n\tlast\n"
    head, body = deliver(mta, mail(text))
    assert body == text.encode()
    assert head["X-Spam-Status"].startswith("No, score=")
    assert (head["X-Spam-Flag"], head["X-Spam-Level"], head["Subject"]) == (None, "", "Notes")


def test_spam_arrives_tagged(mta):
    head, body = deliver(mta, mail(SPAM_TEXT, subject="URGENT: YOUR FUND"))
    assert body == SPAM_TEXT.encode()
    assert (head["X-Spam-Flag"], head["Subject"]) == ("YES", "[SPAM] URGENT: YOUR FUND")
    assert head["X-Spam-Status"].startswith("Yes, score=")
    assert head["X-Spam-Level"].startswith("*****")


def test_blocked_sender_gets_550(mta):
    with mta.smtp() as smtp, pytest.raises(smtplib.SMTPRecipientsRefused) as refused:
        smtp.sendmail("a@blocked.test", TO, mail())
    code, text = refused.value.recipients[TO[0]]
    assert (code, text[:5]) == (550, b"5.7.1")


def test_messages_on_one_connection_do_not_mix(mta):
    with mta.smtp() as smtp:
        smtp.sendmail("a@sender.test", TO, mail(SPAM_TEXT, "first", headers="X-Spam-Level: *\n"))
        with pytest.raises(smtplib.SMTPDataError) as refused:
            smtp.sendmail("a@sender.test", TO, gtube())
        smtp.mail("a@blocked.test")
        smtp.rset()
        smtp.sendmail("a@sender.test", TO, mail(subject="third"))
    assert (refused.value.smtp_code, refused.value.smtp_error[:5]) == (550, b"5.7.1")
    heads = map(email.message_from_bytes, mta.delivered(2))
    assert {h["Subject"]: h["X-Spam-Flag"] for h in heads} == {"[SPAM] first": "YES", "third": None}


def test_8_bit_mail_passes(mta):
    text = HAM_TEXT + "Grüße, 你好, and raw \udce9\udcff\n"
    head, body = deliver(mta, mail(text, subject="R\udce9union"))
    assert body == text.encode(errors="surrogateescape")
    assert "tests=CONTENT" in head["X-Spam-Status"]


def test_every_inherited_header_is_removed(mta):
    forged = "X-Spam-Flag: YES\nx-spam-flag: NO\nX-SPAM-FLAG: YES\nX-Spam-Status: Yes\n"
    head, _ = deliver(mta, mail(headers=forged))
    assert head.get_all("X-Spam-Flag") is None
    assert [status[:2] for status in head.get_all("X-Spam-Status")] == ["No"]


def test_with_no_room_of_its_own_postsift_has_the_mta_hold_mail(mta):
    with mta.smtp() as smtp:
        smtp.sendmail("a@sender.test", TO, mail(subject="hold me"))
    assert len(wait_for(mta.held)) == 1
    assert deliver(mta, mail())[0]["Subject"] == "Notes"


@pytest.mark.parametrize("kind", [Postfix, Sendmail])
@pytest.mark.parametrize(("on_error", "code"), [("accept", 250), ("tempfail", 451)])
def test_the_printed_lines_decide_while_the_daemon_is_down(folder, kind, on_error, code):
    Postfix.socket_in(folder)
    with kind(folder, Address(folder / "queue/none.sock"), on_error) as mta, mta.smtp() as smtp:
        smtp.ehlo()
        assert smtp.mail("a@sender.test")[0] == code


def test_postfix_over_tcp_and_smtp_auth(folder):
    Postfix.socket_in(folder)
    with (
        Daemon(folder, listen=f"inet:127.0.0.1:{free_port()}") as daemon,
        Postfix(folder, daemon.address) as postfix,
    ):
        assert deliver(postfix, gtube())[0]["X-Spam-Flag"] == "YES"
        with postfix.smtp_from("198.51.100.20", login="pat") as smtp:
            smtp.sendmail("pat@example.org", TO, gtube())
        assert b"X-Spam" not in postfix.delivered(1)[0]


def test_harness_defers_while_the_daemon_is_down(folder):
    with Harness(folder, Address(folder / "none.sock")) as harness, harness.smtp() as smtp:
        smtp.ehlo()
        assert smtp.mail("a@sender.test")[0] == 451


@pytest.mark.parametrize("kind", [Postfix, Sendmail])
@pytest.mark.parametrize("raw", [b"", b"\r\njust a body\r\n", b"no header at all\r\n"])
def test_a_message_without_header_fields_over_tcp(folder, kind, raw):
    """A remote client's message gets none from Postfix either."""
    Postfix.socket_in(folder)
    listen = f"inet:127.0.0.1:{free_port()}" if kind is Postfix else None
    settings = {"settings": "milter_content_timeout = 10s"} if kind is Postfix else {}
    with (
        Daemon(folder, listen=listen) as daemon,
        kind(folder, daemon.address, "tempfail", **settings) as mta,
    ):
        with mta.smtp_from("198.51.100.20") if kind is Postfix else mta.smtp() as smtp:
            smtp.sendmail("a@sender.test", TO, raw)
        assert b"X-Spam-Status: No" in mta.delivered(1)[0]


def test_a_flood_of_inherited_marks_is_past_a_limit(mta):
    with mta.smtp() as smtp, pytest.raises(smtplib.SMTPDataError) as refused:
        smtp.sendmail("a@sender.test", TO, mail(headers="X-Spam-Level: *\n" * 201))
    assert refused.value.smtp_code == 554 and b"more than 200" in refused.value.smtp_error
    head, _ = deliver(mta, mail(headers="X-Spam-Level: *\n" * 200))
    assert head.get_all("X-Spam-Level") == [""]
