"""DKIM keys, ARC's structure, and what reaches the log. dkimpy signs, as it is quick."""

import base64
import hashlib
import random
import subprocess

import dkim
import nacl.signing
import pytest
import spf

from tests.rigs.mail import mail

RAW = mail(author="a@shop.test")
SELECTOR = "s1._domainkey.shop.test"
EDWARDS = nacl.signing.SigningKey(bytes(32))
EDWARDS_KEY = "k=ed25519; p=" + base64.b64encode(bytes(EDWARDS.verify_key)).decode()


def new_key():
    def openssl(*arguments, **options):
        return subprocess.run(["openssl", *arguments], capture_output=True, check=True, **options)

    private = openssl("genrsa", "-traditional", "1024").stdout
    public = openssl("rsa", "-pubout", "-outform", "DER", input=private).stdout
    return private, "p=" + base64.b64encode(public).decode()


PRIVATE, PUBLIC = new_key()
_, OTHER = new_key()


def signed(identity=None):
    return dkim.sign(RAW, b"s1", b"shop.test", PRIVATE, identity=identity) + RAW


def edwards_signed():
    seed = base64.b64encode(bytes(EDWARDS))
    return dkim.sign(RAW, b"s1", b"shop.test", seed, signature_algorithm=b"ed25519-sha256") + RAW


def sealed(raw, earlier=(), state=None, signed_by="s1"):
    """RFC 8617 by hand, with i= where real sealers may put it: after no space, or last."""
    number = len(earlier) // 3 + 1

    def signature(covered, name, tags):
        text = b"".join(b"%b:%b\r\n" % field for field in covered) + name + b":" + tags % b""
        key = dkim.crypto.parse_pem_private_key(PRIVATE)
        value = dkim.crypto.RSASSA_PKCS1_v1_5_sign(hashlib.sha256(text), key)
        return name, tags % base64.b64encode(value)

    body = base64.b64encode(hashlib.sha256(raw.partition(b"\r\n\r\n")[2]).digest()).decode()
    common = "a=rsa-sha256; d=shop.test; b=%b"
    tags = f"i={number}; {common}; s={signed_by}; c=relaxed/simple; h=from; bh={body}"
    fields = [*earlier, (b"arc-authentication-results", b"i=%d; mx.test; none" % number)]
    fields.append(signature([(b"from", b"a@shop.test")], b"arc-message-signature", tags.encode()))
    tags = f"{common}; s=s1; cv={state or ('pass' if earlier else 'none')}; i={number}"
    return [*fields, signature(fields, b"arc-seal", tags.encode())]


def with_fields(fields):
    return b"".join(b"%b:%b\r\n" % field for field in reversed(fields)) + RAW


@pytest.mark.parametrize(
    ("records", "identity", "outcome"),
    [
        ([f"v=DKIM1; {PUBLIC}"], b"a@news.shop.test", "pass"),
        ([f"h=sha1; {PUBLIC}"], None, "permerror"),
        ([f"h=sha1 : sha256; {PUBLIC}"], None, "pass"),
        ([f"t=s; {PUBLIC}"], b"a@shop.test", "pass"),
        ([f"t=s; {PUBLIC}"], b"a@news.shop.test", "permerror"),
        ([f"t=x:s; {PUBLIC}"], b"@news.shop.test", "permerror"),
        ([f"s=other:email; {PUBLIC}"], None, "pass"),
        ([f"s=other; {PUBLIC}"], None, "permerror"),
        ([f"v=DKIM2; {PUBLIC}"], None, "permerror"),
        (["v=DKIM1; p="], None, "permerror"),
        ([EDWARDS_KEY], None, "permerror"),
        ([OTHER], None, "fail"),
        (["v=spf1 -all", "p=", OTHER, PUBLIC], None, "pass"),
    ],
)
def test_key_records(zone, verify, records, identity, outcome):
    zone.records[SELECTOR] = records
    assert verify(signed(identity)).of("dkim")[0].outcome == outcome


def test_an_edwards_key_beside_an_rsa_key(zone, verify):
    zone.records[SELECTOR] = [PUBLIC, EDWARDS_KEY]
    assert verify(edwards_signed()).of("dkim")[0].outcome == "pass"


ONE = sealed(RAW)
TWO = sealed(RAW, ONE)


@pytest.mark.parametrize(
    ("fields", "outcome"),
    [
        ([], "none"),
        (ONE, "pass"),
        (TWO, "pass"),
        (TWO[::-1], "pass"),
        (sealed(RAW, sealed(RAW, signed_by="retired")), "pass"),
        (sealed(RAW, signed_by="retired"), "fail"),
        (ONE[:1], "fail"),
        (ONE[:2], "fail"),
        (TWO[:5], "fail"),
        (TWO[3:], "fail"),
        (ONE + ONE, "fail"),
        ([*ONE, (b"ARC-Seal", b"no number")], "fail"),
        (sealed(RAW, state="pass"), "fail"),
        (sealed(RAW, ONE, state="none"), "fail"),
        (sealed(RAW, ONE, state="fail"), "fail"),
        (sealed(RAW, [(ONE[0][0], b"i=1; mx.test; changed"), *ONE[1:]]), "fail"),
    ],
)
def test_arc_chains(zone, verify, fields, outcome):
    zone.records[SELECTOR] = PUBLIC
    assert verify(with_fields(fields)).of("arc")[0].outcome == outcome


def test_arc_without_dns_is_not_a_failure(zone, verify):
    zone.failing.add(SELECTOR)
    assert verify(with_fields(TWO)).of("arc")[0][1:3] == ("temperror", "shop.test")


@pytest.mark.parametrize(
    ("owner", "name", "step"),
    [(dkim.DKIM, "verify_sig_process", "DKIM"), (spf.query, "check", "SPF")],
)
def test_a_librarys_fault_is_logged_once(zone, verify, monkeypatch, caplog, owner, name, step):
    zone.records[SELECTOR] = PUBLIC
    monkeypatch.setattr(owner, name, None)
    for _ in range(3):
        assert verify(signed(), "a@shop.test").of(step.lower())[0].outcome == "permerror"
    (line,) = caplog.records
    assert line.getMessage() == f"{step} failed for 'shop.test'" and line.exc_info


def damaged(chance, text):
    for _ in range(chance.randint(1, 2)):
        at = chance.randrange(len(text))
        new = chance.choice(["", *";=:@ .%{}/A0\\\xff\0", "; l=", "; i=", "; x=", "; c=", "%{l}"])
        text = text[:at] + new + text[at + chance.choice([0, 1, 1, 4, 30]) :] or ";"
    return text


def test_malformed_input_is_not_logged(zone, verify, caplog, rounds=150):
    chance = random.Random(0)
    policy = "v=spf1 a:%{d}/24 mx ptr exists:%{l1r+}.%{i}.x.test ip6:::1/64 redirect=shop.test"
    samples = [(signed(), PUBLIC), (edwards_signed(), EDWARDS_KEY), (with_fields(TWO), PUBLIC)]
    outcomes = set()
    for _ in range(rounds):
        raw, key = chance.choice(samples)
        if chance.random() < 0.3:
            key = damaged(chance, key[:50]) + key[50:]
        else:
            raw = damaged(chance, raw.removesuffix(RAW).decode()).encode("latin-1") + RAW
        zone.records = {SELECTOR: key, "shop.test": damaged(chance, policy)}
        found = verify(raw, damaged(chance, "a.b") + "@shop.test")
        outcomes |= {result[:2] for result in found.results}
    assert {("dkim", "permerror"), ("arc", "fail"), ("spf", "permerror")} <= outcomes
    assert caplog.text == ""


@pytest.mark.parametrize("sender", ["@shop.test", "a@other.test@shop.test"])
def test_spf_checks_the_domain_after_the_last_at_sign(zone, verify, sender):
    zone.records |= {"shop.test": "v=spf1 -all", "other.test@shop.test": "v=spf1 +all"}
    assert verify(RAW, sender).of("spf")[0][:4] == ("spf", "fail", "shop.test", False)
