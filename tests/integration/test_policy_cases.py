"""Situations that went wrong for the users of other filters, through the milter socket."""

import pytest

from tests.rigs.common import open_folder, wait_for
from tests.rigs.daemon import Daemon, fate
from tests.rigs.mail import gtube, mail, multipart, nested

POLICY = """
[actions]
subject_prefix = "[SPAM]"
[origin]
allow = ["192.0.2.0/24", "[2001:db8::]/32", "inbox@example.org"]
allow_unverified = ["boss@example.org", "example.com", "News@Letters.TEST"]
block = ["example.test", "*.wild.test", "bücher.test", "xn--strae-oqa.test", "[198.51.100.66]"]
block_files = ["blocked.list"]
skip_networks = ["10.9.0.0/16"]
trusted_relays = ["198.51.100.1"]
recipient_delimiter = "+_"
[recipients."pat@example.org"]
reject = 500
[recipients."pat+open@example.org"]
reject = false
[recipients."example.net"]
quarantine = 500
[recipients."friendly@example.org"]
allow_unverified = ["a@sender.test", "pal@example.test"]
[recipients."picky@example.org"]
block = ["a@sender.test"]
"""
LIST = "\ufefffirst@list.test\r\n\r\n  odd#name@list.test  # why\r\n# note\r\nlast@list.test"


@pytest.fixture(scope="module")
def daemon():
    with open_folder() as folder:
        (folder / "blocked.list").write_bytes(LIST.encode())
        with Daemon(folder, POLICY) as running:
            yield running


@pytest.mark.parametrize(
    ("author", "action"),
    [
        ("boss@example.org", "accept"),
        ('"boss@example.org" <promo@example.net>', "tag"),
        ("=?utf-8?b?Ym9zc0BleGFtcGxlLm9yZw==?= <promo@example.net>", "tag"),
    ],
)
def test_p01_display_name(daemon, author, action):
    assert fate(daemon.send(gtube(author=author))) == action


@pytest.mark.parametrize(
    ("sender", "action"),
    [
        ("a@example.test", "reject"),
        ("a@notexample.test", "accept"),
        ("a@example.test.example.net", "accept"),
        ("a@exampleXtest", "accept"),
        ("a@news.example.test", "accept"),
        ("a@news.wild.test", "reject"),
    ],
)
def test_p02_domain_boundary(daemon, sender, action):
    assert fate(daemon.send(mail(), sender)) == action
    assert fate(daemon.send(mail(author=sender))) == action


def test_p03_letter_case(daemon):
    outcome = daemon.send(gtube(author="NEWS@letters.test"))
    assert (fate(outcome), outcome.header("From")) == ("accept", ["NEWS@letters.test"])


@pytest.mark.parametrize(
    ("recipient", "action"),
    [
        ("pat+shop@example.org", "reject"),
        ("Pat_shop@example.org", "reject"),
        ("pat+open@example.org", "tag"),
        ("pat+shop@example.net", "quarantine"),
        ("patricia@example.org", "tag"),
    ],
)
def test_p04_plus_address(daemon, recipient, action):
    assert fate(daemon.send(gtube(), to=[recipient])) == action


def test_p05_international_domains(daemon):
    for sender in ("a@xn--bcher-kva.test", "a@BÜCHER.test", "a@straße.test"):
        assert fate(daemon.send(mail(), sender)) == "reject"
    assert fate(daemon.send(mail(), "a@strasse.test")) == "accept"
    forms = ("a@münchen.test", "a@xn--mnchen-3ya.test", "a@munich.test")
    assert len({daemon.logged(daemon.send(mail(author=a), a))["score"] for a in forms}) == 1


@pytest.mark.parametrize("parameters", [(), ("SIZE=100", "BODY=8BITMIME")])
def test_p06_null_sender(daemon, parameters):
    with daemon.client() as client:
        for raw, action in ((mail(), "accept"), (gtube(), "tag")):
            assert client.mail("", *parameters) is client.rcpt("inbox@example.org") is None
            assert fate(client.send_message(raw)) == action


@pytest.mark.parametrize(
    ("ip", "action"),
    [
        ("::ffff:192.0.2.7", "accept"),
        ("2001:DB8:0:0::5", "accept"),
        ("IPv6:2001:db8::5", "accept"),
        ("198.51.100.66", "reject"),
        ("", "tag"),
    ],
)
def test_p07_ip_forms(daemon, ip, action):
    assert fate(daemon.send(gtube(), ip=ip)) == action


def test_p08_srs(daemon):
    assert fate(daemon.send(gtube(), "SRS0=ab12=XY=example.com=pat@example.net")) == "tag"
    forwarded = daemon.logged(daemon.send(gtube(), "SRS0=ab12=XY=x.test=pat@example.com"))
    assert "sender srs0=ab12=xy=x.test=pat@example.com matches allow entry" in forwarded["detail"]
    senders = ("SRS0=ab12=XY=x.test=pat@example.net", "pat@example.net")
    assert len({daemon.logged(daemon.send(mail(), s))["score"] for s in senders}) == 1


def test_p09_forged_from(daemon):
    claim = "Authentication-Results: mx.example.org; dkim=pass header.d=example.org\n"
    outcome = daemon.send(gtube(author="inbox@example.org", headers=claim), "inbox@example.org")
    assert fate(outcome) == "tag"
    assert "is not authenticated" in daemon.logged(outcome)["detail"]


@pytest.mark.parametrize(
    ("build", "ip", "flags"), [(mail, "", []), (gtube, "", ["YES"]), (gtube, "192.0.2.1", [])]
)
def test_p10_existing_headers(daemon, build, ip, flags):
    forged = "X-Spam-Flag: YES\nx-spam-flag: NO\nx-spam-flag: NO\nX-Spam-Level: ***\n"
    outcome, clean = daemon.send(build(headers=forged), ip=ip), daemon.send(build(), ip=ip)
    assert outcome.fields == clean.fields
    assert outcome.header("X-Spam-Flag") == flags
    assert len(outcome.header("X-Spam-Status")) == len(outcome.header("X-Spam-Level")) == 1


def test_p11_tag_already_there(daemon):
    tagged, plain = (daemon.send(mail(subject=s)) for s in ("Re: [SPAM] invoice", "Re: invoice"))
    assert fate(tagged) == "accept"
    assert daemon.logged(tagged)["score"] == daemon.logged(plain)["score"]
    for subject in ("[SPAM] again", "=?utf-8?q?=5BSPAM=5D_again?="):
        assert daemon.send(gtube(subject=subject)).header("Subject") == [subject]


def test_p12_by_default_only_headers_are_added(folder):
    with Daemon(folder) as default:
        outcome = default.send(gtube())
    assert fate(outcome) == "tag"
    outcome.fields = [field for field in outcome.fields if not field[0].startswith(b"X-Spam-")]
    assert outcome.message() == gtube()


@pytest.mark.parametrize(
    ("subject", "value"),
    [
        ("=?utf-8?b?w6Q=?=", b" [SPAM] =?utf-8?b?w6Q=?="),
        ("one\n\ttwo ä", " [SPAM] one\n\ttwo ä".encode()),
        ("", b" [SPAM]"),
        (None, b" [SPAM]"),
        ("R\udce9union", b" R\xe9union"),
    ],
)
def test_p13_subject_encoded_or_missing(daemon, subject, value):
    outcome = daemon.send(gtube(subject=subject))
    assert [found for name, found in outcome.fields if name == b"Subject"] == [value]
    assert fate(outcome) == "tag"


@pytest.mark.parametrize(
    ("to", "action", "refused"),
    [
        ("friendly@example.org", "accept", []),
        ("friendly@example.org pat@example.org", "tag", []),
        ("inbox@example.org pat@example.org", "tag", []),
        ("pat+a@example.org pat@example.org", "reject", []),
        ("a@example.net pat@example.org", "quarantine", []),
        ("picky@example.org friendly@example.org", "accept", ["picky@example.org"]),
    ],
)
def test_p14_several_recipients(daemon, judge, to, action, refused):
    for order in (to.split(), to.split()[::-1]):
        outcome = daemon.send(gtube(), to=order)
        assert (fate(outcome), outcome.refused) == (action, refused)
        policy = POLICY.replace('block_files = ["blocked.list"]', "")
        assert judge(gtube(), policy, sender="a@sender.test", recipients=order).action == action


def test_p15_authenticated(daemon, judge):
    outcome = daemon.send(gtube(), "a@example.test", login="pat", ip="198.51.100.20")
    assert outcome.message() == gtube()
    assert fate(daemon.send(gtube(headers="X-Authenticated-User: pat\n"))) == "tag"
    outbound = '[origin]\nscan_authenticated = true\nblock = ["198.51.100.20"]'
    assert judge(gtube(), outbound, login="pat", client_ip="198.51.100.20").action == "tag"


def test_p16_list_file(daemon):
    def all_are_blocked():
        senders = ("first@list.test", "odd#name@list.test", "last@list.test")
        return {fate(daemon.send(mail(), sender)) for sender in senders} == {"reject"}

    assert all_are_blocked()
    detail = daemon.logged(daemon.send(mail(author="last@list.test")))["detail"]
    assert f"last@list.test ({daemon.folder}/blocked.list, line 5)" in detail
    (daemon.folder / "blocked.list").write_text("new@list.test\nnot an entry\n")
    wait_for(lambda: "blocked.list, line 2" in daemon.log.read_text(), "the complaint")
    assert all_are_blocked()


def test_p17_own_headers_are_ascii(daemon):
    link = mail('<a href="http://a.test/&#13;X: y">x</a>', kind="text/html")
    file = 'Content-Type: application/x-msdownload; name="Prüfung\x07.exe"\r\n\r\n'.encode()
    outcome = daemon.send(multipart(link, file))
    added = [value for name, value in outcome.fields if name.startswith(b"X-Spam")]
    assert b"EXECUTABLE" in b"".join(added)
    for line in b"\n\t".join(added).split(b"\n\t"):
        assert line.isascii() and line.decode().isprintable() and len(line) < 78


@pytest.mark.parametrize("desk", ["postmaster@example.org", "Abuse+x@example.net", "postmaster"])
def test_a_blocked_sender_can_complain(daemon, desk):
    outcome = daemon.send(gtube(), "a@example.test", to=["inbox@example.org", desk])
    assert (fate(outcome), outcome.refused) == ("tag", ["inbox@example.org"])


def test_a_recipients_allow_entry_beats_the_sites_block(daemon):
    for sender, action in (("pal@example.test", "accept"), ("foe@example.test", "reject")):
        assert fate(daemon.send(mail(author=sender), sender, to=["friendly@example.org"])) == action


def test_the_sendmail_command_is_never_refused_at_rcpt(daemon):
    outcome = daemon.send(mail(), "a@example.test", ip="127.0.0.1", port=0)
    assert (fate(outcome), outcome.refused) == ("reject", [])


def test_skipped_networks_are_left_alone(daemon):
    raw = gtube(headers="X-Spam-Flag: YES\n")
    assert daemon.send(raw, "a@example.test", ip="10.9.1.1").message() == raw


@pytest.mark.parametrize(
    ("clause", "stage", "action"),
    [
        ("mail.a.test (unknown [192.0.2.5])", "origin", "accept"),
        ("a.test ([IPv6:2001:db8::5] helo=a.test)", "origin", "accept"),
        ("[192.0.2.5] (unknown [198.51.100.66])", "origin", "tag"),
        ("[203.0.113.9] (helo=[192.0.2.5])", "rule", "tag"),
        ("[192.0.2.5] (x.helo [203.0.113.9] (may be forged))", "rule", "tag"),
        ("unknown (HELO [203.0.113.9]) (192.0.2.5)", "origin", "accept"),
        ("somewhere", "rule", "tag"),
    ],
)
def test_trusted_relay(daemon, clause, stage, action):
    raw = gtube(headers=f"Received: from {clause}\n\tby backup.example.org; today\n")
    outcome = daemon.send(raw, to=["pat@example.org"], ip="198.51.100.1")
    assert (daemon.logged(outcome)["stage"], fate(outcome)) == (stage, action)
    assert fate(daemon.send(raw, to=["pat@example.org"])) == "reject"


def test_a_limit_is_named_in_the_reply(daemon):
    assert daemon.send(nested(101)).refusal.startswith("554 5.6.0 message has more than 100 levels")
