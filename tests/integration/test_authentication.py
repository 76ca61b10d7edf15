"""SPF, DKIM, DMARC, ARC and blocklists through the milter socket, against dnsmasq."""

import hashlib
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from dkim.canonicalization import Relaxed, Simple
from hypothesis import given
from hypothesis import strategies as st

from postsift.engine.checks.content import SIGNS
from postsift.engine.origin import body_hash
from tests.rigs.common import open_folder, postsift, wait_for
from tests.rigs.daemon import Daemon, fate
from tests.rigs.dns import Dns, Zone
from tests.rigs.mail import HAM_TEXT, gtube, mail
from tests.rigs.mtas import Postfix

GOOD_IP = "192.0.2.10"
TEXTS = {
    "shop.test": "v=spf1 include:spf.shop.test -all",
    "spf.shop.test": "v=spf1 a:out.shop.test -all",
    "_dmarc.shop.test": "v=DMARC1; p=reject; sp=none",
    "friend.test": f"v=spf1 ip4:{GOOD_IP} -all",
    "_dmarc.exact.test": "v=DMARC1; p=reject; adkim=s",
    "spammer.test": "v=spf1 +all",
}
ADDRESSES = {
    "out.shop.test": GOOD_IP,
    "2.0.0.127.ips.test": "127.0.0.2",
    "66.113.0.203.ips.test": "127.0.0.4",
    "67.113.0.203.ips.test": "127.255.255.254",
    ".".join(reversed("20010db8" + "0" * 23 + "1")) + ".ips.test": "127.0.0.2",
    "test.names.test": "127.0.1.2",
    "bad.test.names.test": "127.0.1.2",
    "refused.test.names.test": "127.0.0.1",
    "2.0.0.127.all.test": "127.0.0.2",
    "1.0.0.127.all.test": "127.0.0.2",
    "68.113.0.203.all.test": "127.0.0.2",
}
SIGNING = ["shop.test", "friend.test", "spammer.test", "mail.exact.test", "lists.test"]
POLICY = """
[actions]
reject = 500
[origin]
allow = ["friend.test", "friend.broken"]
[authentication]
id = "filter.example.org"
trusted_verifier = "verifier.example.org"
trusted_sealers = ["lists.test"]
"""
BLOCKLISTS = 'blocklists = ["ips.test", "names.test", "all.test", "down.broken"]\n'
AWKWARD = {"subject": "a  folded\n\t subject ", "headers": "Reply-To:b@shop.test\n"}


@pytest.fixture(scope="module")
def dns():
    with open_folder() as folder, Dns(folder, TEXTS, ADDRESSES, SIGNING) as server:
        yield server


@pytest.fixture(scope="module")
def daemon(dns):
    with open_folder() as folder:
        listen = Postfix.socket_in(folder)
        with Daemon(folder, POLICY + dns.policy + BLOCKLISTS, listen=listen) as running:
            yield running


def results(outcome):
    (ours,) = [h for h in outcome.header("Authentication-Results") if h.startswith("filter.")]
    return dict(result.split()[0].split("=") for result in ours.split("; ")[1:])


def codes(daemon, outcome):
    weighed_with_the_text = SIGNS - {"ALIGNED"} | {"CONTENT", "OUTWEIGHED", "NO_CREDIT"}
    return set(daemon.logged(outcome)["reasons"].split(",")) - weighed_with_the_text


@pytest.mark.parametrize(
    ("author", "sender", "ip", "signer", "action"),
    [
        ("a@other.test", "a@friend.test", GOOD_IP, None, "accept"),
        ("a@friend.test", "b@friend.test", GOOD_IP, None, "accept"),
        ("a@friend.test", "a@other.test", "203.0.113.9", "friend.test", "accept"),
        ("a@friend.test", "a@friend.test", "203.0.113.9", None, "reject"),
        ("a@friend.test", "a@spammer.test", "203.0.113.9", "spammer.test", "reject"),
        ("a@spammer.test", "a@friend.test", "203.0.113.9", "spammer.test", "reject"),
        ("a@friend.test, a@shop.test", "", "203.0.113.9", "friend.test", "reject"),
        ("a@friend.broken", "a@friend.broken", "203.0.113.9", None, "tag"),
    ],
)
def test_allow_needs_proof_of_the_address_that_matched(
    daemon, dns, author, sender, ip, signer, action
):
    raw = gtube(author=author)
    outcome = daemon.send(dns.sign(raw, signer) if signer else raw, sender, ip=ip)
    assert fate(outcome) == action
    assert ("ALLOW_UNPROVEN" in codes(daemon, outcome)) == (action != "accept")


@pytest.mark.parametrize(
    ("author", "ip", "text", "dmarc", "expected"),
    [
        ("a@shop.test", GOOD_IP, "https://www.shop.test/order", "pass", {"ALIGNED"}),
        ("a@shop.test", GOOD_IP, "https://elsewhere.test/", "pass", set()),
        ("a@shop.test", "203.0.113.9", "", "fail", {"DMARC_FAIL"}),
        ("a@news.shop.test", "203.0.113.9", "", "fail", {"DMARC_FAIL_LENIENT"}),
        ("a@other.test", "203.0.113.9", "", "none", {"SPF_FAIL"}),
        ("a@shop.broken", "203.0.113.9", "", "temperror", {"DNS_FAILED"}),
    ],
)
def test_points(daemon, author, ip, text, dmarc, expected):
    outcome = daemon.send(mail(HAM_TEXT + text, author=author), "b@shop.test", ip=ip)
    assert (results(outcome)["dmarc"], codes(daemon, outcome)) == (dmarc, expected)


@pytest.mark.parametrize("ip", ["127.0.0.1", "192.168.1.1", "fd00::1"])
def test_private_clients_get_no_points(daemon, dns, ip):
    for signer in ("shop.test", "spammer.test"):
        raw = dns.sign(mail(author="a@shop.test"), signer)
        assert codes(daemon, daemon.send(raw, "a@shop.test", ip=ip)) == set()


def test_the_policy_sets_the_points_and_check_needs_an_ip(dns, tmp_path):
    (tmp_path / "p.toml").write_text("[points]\ndmarc_fail = 40\nunauthenticated = 0" + dns.policy)
    check = ["check", "--json", f"--policy={tmp_path}/p.toml", "--from=a@unasked.test", "-"]
    without = json.loads(postsift(*check, stdin=mail(author="a@shop.test")))
    assert "unasked" not in dns.log.read_text()
    failed = json.loads(postsift(*check, "--ip=203.0.113.9", stdin=mail(author="a@shop.test")))
    assert failed["score"] == pytest.approx(max(without["score"], 0) + 40, abs=0.1)
    wait_for(lambda: "unasked" in dns.log.read_text())


@pytest.mark.parametrize(
    ("options", "change", "outcome"),
    [
        ({}, lambda raw: raw, "pass"),
        ({}, lambda raw: raw + b"more\r\n", "fail"),
        ({}, lambda raw: raw.replace(b"Subject: Notes", b"Subject: Other"), "fail"),
        ({}, lambda raw: b"From: ceo@shop.test\r\n" + raw, "fail"),
        ({}, lambda raw: raw.replace(b"s=s1", b"s=s2"), "permerror"),
        ({}, lambda raw: raw.replace(b"bh=", b"bh=\xff;;", 1), "permerror"),
        ({"length": 4}, lambda raw: raw, "policy"),
        ({"algorithm": "rsa-sha1"}, lambda raw: raw, "policy"),
    ],
)
def test_dkim(daemon, dns, options, change, outcome):
    found = results(
        daemon.send(change(dns.sign(mail(author="a@shop.test"), "shop.test", **options)))
    )
    assert (found["dkim"], found["dmarc"]) == (outcome, "pass" if outcome == "pass" else "fail")


def test_strict_alignment(daemon, dns):
    found = results(daemon.send(dns.sign(mail(author="a@exact.test"), "mail.exact.test")))
    assert (found["dkim"], found["dmarc"]) == ("pass", "fail")


def test_a_signature_covers_all_of_a_large_message(daemon, dns):
    raw = dns.sign(mail(("padding " * 9 + "\n") * 60_000), "shop.test")
    assert results(daemon.send(raw))["dkim"] == "pass"
    assert results(daemon.send(raw[:-5] + b"x" + raw[-4:]))["dkim"] == "fail"


@given(st.lists(st.sampled_from([b"a", b" ", b"\t", b"\r\n"]), max_size=30), st.integers(1, 9))
def test_body_hash_agrees_with_dkimpy_at_any_chunk_size(pieces, size):
    body = b"".join([*pieces, b"\r\n"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(body_hash, "_CHUNK", size)
        for method in (Simple, Relaxed):
            canonical = method.canonicalize_body(body)
            expected = hashlib.sha256(canonical).digest(), len(canonical)
            assert body_hash.body_hash(body, 0, method is Relaxed) == expected


def test_signatures_survive_postfix_and_our_headers(daemon, dns):
    with Postfix(daemon.folder, daemon.address) as postfix:
        for method in ("simple/simple", "relaxed/relaxed", "relaxed/simple", "simple/relaxed"):
            raw = mail(HAM_TEXT + "two  spaces \t\n\n\n", author="a@shop.test", **AWKWARD)
            with postfix.smtp_from("203.0.113.9") as smtp:
                smtp.sendmail(
                    "a@other.test", "inbox@example.org", dns.sign(raw, "shop.test", method)
                )
            (delivered,) = postfix.delivered(1)
            assert b"dkim=pass header.d=shop.test" in delivered and b"X-Spam-Status" in delivered
            assert dns.verify(delivered) == "pass"


def test_arc(daemon, dns):
    def sealed(raw, sealer, earlier="none"):
        seen = f"Authentication-Results: {sealer}; dmarc=pass; arc={earlier}\r\n".encode()
        return dns.sign(seen + raw, sealer, kind="arc")

    by_stranger = sealed(mail(author="a@shop.test"), "spammer.test")
    by_both = sealed(by_stranger, "lists.test", "pass")
    for raw, arc, code in (
        (by_stranger, "pass", "DMARC_FAIL"),
        (by_both, "pass", "ARC_TRUSTED"),
        (by_both + b"more\r\n", "fail", "DMARC_FAIL"),
        (by_both.replace(b"dmarc=pass", b"dmarc=fail"), "fail", "DMARC_FAIL"),
    ):
        outcome = daemon.send(raw)
        assert (results(outcome)["arc"], codes(daemon, outcome)) == (arc, {code})


def test_only_our_own_inherited_header_is_removed(daemon):
    forged = ["Filter.Example.ORG; spf=pass", '(a (b)) "filter.example.org" 1; spf=pass']
    others = ["filter.example.org.evil.test; spf=pass", "mx.other.test; none"]
    headers = "".join(f"Authentication-Results: {value}\n" for value in forged + others)
    ours, *kept = daemon.send(mail(headers=headers)).header("Authentication-Results")
    assert ours.startswith("filter.example.org; spf=none") and kept == others


@pytest.mark.parametrize(
    ("header", "action"),
    [
        ("verifier.example.org;\n\tdkim=pass (2048-bit key) header.d=friend.test", "accept"),
        ("verifier.example.org; spf=pass smtp.mailfrom=a@friend.test", "accept"),
        ("verifier.example.org; dkim=pass header.d=spammer.test", "reject"),
        ("verifier.example.org; arc=none x.ip=::1; dkim=pass header.d=friend.test;", "accept"),
        (
            'verifier.example.org; spf=pass x.y="a;dkim=pass header.d=friend.test;"',
            "reject",
        ),
        ("verifier.example.org; dkim=fail header.d=friend.test", "reject"),
        ("other.example.org; dkim=pass header.d=friend.test", "reject"),
    ],
)
def test_the_sites_verifier_is_believed(daemon, header, action):
    raw = gtube(author="a@friend.test", headers=f"Authentication-Results: {header}\n")
    outcome = daemon.send(raw, "a@friend.test")
    assert fate(outcome) == action
    assert ("ALLOWED" in codes(daemon, outcome)) == (action == "accept")


@pytest.mark.parametrize(
    ("ip", "link", "expected"),
    [
        ("203.0.113.66", "good.test", {"CLIENT_LISTED"}),
        ("2001:db8::1", "good.test", {"CLIENT_LISTED"}),
        ("203.0.113.9", "www.bad.test", {"LINK_LISTED"}),
        ("203.0.113.9", "203.0.113.66:8080", {"LINK_LISTED"}),
        ("203.0.113.67", "refused.test", set()),
        ("203.0.113.68", "good.test", set()),
    ],
)
def test_blocklists(daemon, ip, link, expected):
    assert codes(daemon, daemon.send(mail(f"http://{link}/"), ip=ip)) == expected
    wait_for(lambda: "all.test fails its RFC 5782 test entries" in daemon.log.read_text())


def test_an_account_key_stays_in_the_policy(folder):
    key = "k3yk3yk3yk3yk3yk3yk3yk3yk3"
    zones = [f"{key}.zen.dq.spamhaus.net", f"{key}.combined.mail.abusix.zone", f"{key}.bl.test"]
    names = [f"{name}.{zone}" for name in ("2.0.0.127", "9.113.0.203") for zone in zones[:2]]
    with Zone(dict.fromkeys(names, "127.0.0.2")) as zone:
        entries = [zones[0] + "=127.0.0.[2..11]*60", *zones[1:]]
        with Daemon(folder, f"{zone.policy}blocklists = {json.dumps(entries)}") as daemon:
            outcome = daemon.send(mail(), ip="203.0.113.9")
            assert (fate(outcome), codes(daemon, outcome)) == ("tag", {"CLIENT_LISTED"})
            policy = f"--policy={folder}/policy.toml"
            checked = postsift("check", policy, "--json", "--ip=203.0.113.9", "-", stdin=mail())
            examined = postsift("doctor", policy, f"--state={folder}/state", status=1)
    assert (
        "listed by zen.dq.spamhaus.net as 127.0.0.2 (SBL" in checked and '"points": 64' in checked
    )
    assert "***.bl.test fails" in examined and "***.bl.test fails" in daemon.log.read_text()
    assert key not in f"{outcome} {checked} {examined}"
    files = {path.name: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    assert [name for name, content in files.items() if key.encode() in content] == ["policy.toml"]
    assert any(b"listed by zen.dq" in content for content in files.values())


def test_a_preview_weighs_the_stored_return_code(folder):
    records = {f"{name}.ips.test": "127.0.0.4" for name in ("2.0.0.127", "9.113.0.203")}
    with Zone(records) as zone:
        with Daemon(folder, zone.policy + 'blocklists = ["ips.test*60"]') as daemon:
            assert fate(daemon.send(mail(), ip="203.0.113.9")) == "tag"
        previews = []
        for entry in ("ips.test*60", "ips.test=127.0.0.2*60"):
            (folder / "new.toml").write_text(f'{zone.policy}blocklists = ["{entry}"]')
            site = [f"--state={daemon.state}", f"--policy={daemon.policy}"]
            previews.append(postsift("policy", "preview", *site, folder / "new.toml"))
    assert ["tag -> accept" in preview for preview in previews] == [False, True], previews


def test_answers_are_cached(daemon, dns):
    for _ in range(3):
        daemon.send(mail(), "a@cached.test")
    assert dns.log.read_text().count("query[TXT] cached.test ") == 1


def test_dead_dns_rejects_nothing_and_queues_nobody(folder, dns):
    """Every message's look-ups reach the silent server before any message has its verdict."""
    count = 24
    messages = [dns.sign(mail(author=f"a@d{n}.test"), f"d{n}.test") for n in range(count)]
    with socket.socket(type=socket.SOCK_DGRAM) as silent, ThreadPoolExecutor(count) as pool:
        silent.bind(("127.0.0.1", 0))
        silent.settimeout(20)
        servers = f'servers = ["127.0.0.1:{silent.getsockname()[1]}"]'
        with Daemon(folder, f"[actions]\nreject = 5\n[dns]\ntimeout = 4\n{servers}") as daemon:
            sent = [pool.submit(daemon.send, raw, f"a@d{n}.test") for n, raw in enumerate(messages)]
            asked = set()
            while len(asked) < 3 * count:  # SPF, DKIM and DMARC of each
                asked.add(silent.recv(512)[12:])
            assert not any(future.done() for future in sent)
            for outcome in (future.result() for future in sent):
                assert (fate(outcome), codes(daemon, outcome)) == ("accept", {"DNS_FAILED"})
