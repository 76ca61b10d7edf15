import base64
import json
import lzma
import quopri
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from postsift.engine.mail.message import read_message
from tests.rigs.common import postsift
from tests.rigs.mail import mail, multipart, nested

CASES = Path(__file__).parents[2] / "cases"
FOLDERS = [CASES, CASES / "lost-text", CASES / "links"]
EXPECTED = {
    name: expected
    for folder in FOLDERS
    for name, expected in json.loads((folder / "expected.json").read_text()).items()
}


def text_of(raw):
    return " ".join(read_message(raw).text.split())


def part(kind, body, *headers):
    return b"\r\n".join([b"Content-Type: " + kind, *headers, b"", body])


@pytest.fixture(scope="module")
def explained():
    paths = [path for folder in FOLDERS for path in folder.glob("*.eml")]
    lines = postsift("check", "--json", "--explain", *paths).splitlines()
    return {Path(found["path"]).stem: found for found in map(json.loads, lines)}


@pytest.mark.parametrize("name", EXPECTED)
def test_case(explained, name):
    found, expected = explained[name], EXPECTED[name]
    text = " ".join(found["text"].split())
    assert found["stage"] in ("svm", "lstm")
    assert expected["subject"] in (None, found["subject"])
    assert expected["from"] in (None, found["from"])
    assert [phrase for phrase in expected["text_contains"] if phrase not in text] == []
    assert [phrase for phrase in expected["text_lacks"] if phrase in text] == []
    hosts = {link.host for link in read_message(Path(found["path"]).read_bytes()).links}
    codes = {reason["code"] for reason in found["reasons"]}
    assert hosts >= set(expected.get("links_has", []))
    assert {file["name"] for file in found["attachments"]} >= set(
        expected.get("attachments_has", [])
    )
    assert codes >= set(expected.get("reasons_has", []))
    assert codes.isdisjoint(expected.get("reasons_lacks", []))


@pytest.mark.parametrize("path", sorted(CASES.glob("costly/*")), ids=lambda path: path.name)
def test_costly_spam_is_read_in_full(judge, starter, path):
    raw = lzma.decompress(path.read_bytes()).partition(b"\n")[2]
    message = read_message(raw)
    assert "Barrister" in message.text and message.faults == ()
    assert judge(raw, model=starter).action == "tag"


@pytest.mark.parametrize(
    ("raw", "text"),
    [
        (part(b"text/plain; charset=us-ascii", "zażółć".encode()), "zażółć"),
        (part(b"text/plain charset=koi8-r", "да".encode("koi8-r")), "да"),
        (part(b"text/plain; charset = 'koi8-r'", "да".encode("koi8-r")), "да"),
        (part(b"text/plain; charset=iso-2022-kr", b"still read"), "still read"),
        (part(b"text/plain; format=flowed; delsp=yes", b"spread \r\nsheet"), "spreadsheet"),
        (part(b"text/plain", b"Y3V0IG9mZ", b"Content-Transfer-Encoding: BASE64"), "cut of"),
        (
            part(b"text/plain", b"b25l!\r\n*IHR3bw", b'Content-Transfer-Encoding: "base64"'),
            "one two",
        ),
        (
            part(b"text/plain", b"so= \r\nft =ZZ", b"Content-Transfer-Encoding: quoted-printable"),
            "soft =ZZ",
        ),
        (part(b"multipart/mixed", b"no boundary"), "no boundary"),
        (part(b"multipart/mixed; boundary=a", b"--a \t\r\n\r\npadded\r\n--a--\r\nafter"), "padded"),
        (part(b'multipart/mixed; boundary*0="a"; boundary*1="b"', b"--ab\r\n\r\nx\r\n--ab--"), "x"),
        (multipart(multipart(b"\r\none"), b"\r\ntwo"), "one two"),
        (multipart(b"no blank line", b"\r\ntwo", boundary="a:b"), "no blank line two"),
        (multipart(b"\r\nSubject: one\r\n\r\ndigested", kind="digest"), "digested"),
        (
            multipart(part(b"text/plain", b"plain"), part(b"text/html", b" "), kind="alternative"),
            "plain",
        ),
        (
            part(
                b"message/rfc822",
                base64.b64encode(mail("inner")),
                b"Content-Transfer-Encoding: base64",
            ),
            "inner",
        ),
        (b"Subject: a\r\nbroken line\r\nContent-Type: text/html\r\n\r\n<b>kept</b>", "kept"),
        (b"junk\r\nContent-Type: text/html\r\n\r\n<b>kept</b>", "kept"),
        (part(b"multipart/mixed; boundary=b (c)", b"--b\r\n" + part(b"text/html", b"<b>x")), "x"),
        (part(b"multipart/mixed", b"--b\r\n" + part(b"text/html", b"<b>x\r\n--b--")), "x"),
        (multipart(b"\r\n", part(b"text/html", b"<b>x", b"Content-Disposition: attachment")), "x"),
        (part(b"message/rfc822", b"From a Mon Jan  4 09:00:00 2027\r\n" + mail("inner")), "inner"),
        (
            part(
                b"text/plain",
                b"b25lIHR3\r\n\r\nScanned by us",
                b"Content-Transfer-Encoding: base64",
            ),
            "one tw Scanned by us",
        ),
        (part(b"text/plain", "日本".encode("iso-2022-jp")), "日本"),
        (b"\xef\xbb\xbfSubject: a\r\n\r\nsaved by Notepad", "saved by Notepad"),
        (
            multipart(
                part(b"\xff\0;;=", b"one"), part(b"text/plain; charset*=x; charset*0=y", b"two")
            ),
            "one two",
        ),
    ],
)
def test_damage_costs_little(raw, text):
    assert text_of(raw).startswith(text)
    assert len(text_of(raw)) <= len(text) + 1


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("a<span hidden>x</span>b<i style='opacity:0'>x</i>", "ab"),
        ("<p>a<div style='visibility:hidden'>x<b style='visibility:visible'>b</b></div>", "a b"),
        ("a<div style='font-size:0'>x<b style='font-size:2em'>x</b></div>", "a"),
        ("a<div style='max-height:0; overflow:hidden'>x</div>", "a"),
        ("a<div style='position:absolute;left:-9999px'>x</div>", "a"),
        ("a<font color=#FFFFFF>x</font><span style='color:rgb(254,254,254)'>x</span>", "a"),
        ("<table bgcolor=black><td><font color=white>a</font> x</table>", "a"),
        ("<div style='background:url(a.png);color:#fff'>a</div>", "a"),
        ("<style>.h, #i {display:none !important}</style>a<p class=h>x<p id=i>x", "a"),
        ("<style>.b{background:#000}</style><p class=b style='color:#fff'>a", "a"),
        ("<style>@media (max-width:9px){.h{display:none}}</style><p class=h>a", "a"),
        (
            "<style>.h{display:none}@media (min-width:9px){.h{display:block}}</style><p class=h>a",
            "a",
        ),
        (
            "a<b style='color:ivory'>x<b style='color:hsl(0,0%,100%)'>x<b style='color:#0000'>x",
            "a",
        ),
        ("a<p style='transform:scale(0)'>x<p style='position:absolute;clip:rect(0,0,0,0)'>x", "a"),
        # Neither has any effect on an inline element that is not positioned.
        ("a<b style='transform:scale(0)'>b</b><b style='clip:rect(0,0,0,0)'>c</b>", "abc"),
        ("<style>b{display:none!important}</style>a<b style='display:block'>x</b>", "a"),
        ("<style>p.on{display:block} p{display:none}</style><p class=on>a<p>x", "a"),
        ("<style>html body div p{background:#000}</style><div><p style='color:#fff'>a", "a"),
        ("<p style='font-size:2vw'>a<p style='font-size:0'>x<font size=3>b", "a b"),
        ("<script>x</script><template>x</template>a<br>b<td>", "a b"),
        ("<!--" + "x" * 2_000_000 + "-->a", "a"),
        ("<b></b>" * 50_000 + "a", "a"),
    ],
    ids=lambda value: value[:40],
)
def test_only_visible_text_is_read(html, text):
    assert text_of(mail(html, kind="text/html")) == text


@pytest.mark.parametrize(
    "selector",
    [".h", "p.h:last-child", "[class~=h]", "b ~ .h", ":is(i, .h)", "body > p:not(.a)", ".\\68"],
)
def test_any_selector_hides_among_any_number_of_rules(selector):
    rules = "".join(f".k{number}{{display:none}}" for number in range(2000))
    html = f"<style>{rules}{selector}{{display:none}}</style><b>a</b><p class=h>x"
    assert text_of(mail(html, kind="text/html")) == "a"


HTML = b"Content-Type: text/html\r\n\r\n"
PADDED = {
    "tags": HTML + b"<span class=a></span>" * 9000 + b"kept",
    "parts": multipart(
        *[HTML + b"<p>a" * 50] * 300, HTML + b"<p>kept", *[b"\r\n" + b"a" * 99] * 99
    ),
    "a huge comment": HTML + b"<!--" + b"x" * 5_000_000 + b"-->kept",
    "blank lines": b"\r\na" + b"\n" * 300_000 + b"kept" + b" " * 300_000 + b"a",
    "comments in a field": b"Content-Transfer-Encoding: %b base64\n\na2VwdA==" % (b"(a)" * 9000),
    "parameters": b"Content-Type: multipart/mixed%b; boundary=b\n\n--b\nX: y\n" % (b"; a=1" * 9000)
    + b"Content-Transfer-Encoding: base64\n\na2VwdA==",
    "a false footer": b"Content-Transfer-Encoding: base64\n\nb25l\n-- \n"
    + base64.b64encode(b" these words are kept"),
    "a stray pad": b"Content-Transfer-Encoding: base64\n\nb=25lIGtlcHQgb25lIG9uZSBvbmU=",
    "a bare CR": b"Content-Transfer-Encoding: quoted-printable\n\na =\rkept\n",
    "a sheet in a template": HTML + b"<template><style>p{display:none}</style></template><p>kept",
    "a value": HTML + b"<input type=submit value=kept>",
    "generated content": HTML + b"<style>p::before{content:'kept'}</style><p>",
    **{
        f"the label {label}": b"Content-Type: text/plain; charset=%b\n\nall kept" % label.encode()
        for label in ("utf-16", "utf-32", "cp037", "hz-gb-2312", "base64", "punycode", "\0")
    },
    "an alternative that no client shows": multipart(
        HTML + b"kept", multipart(part(b"text/x-a", b"a"), boundary="c"), kind="alternative"
    ),
    "a long boundary": multipart(
        b"Content-Transfer-Encoding: base64\n\na2VwdA==", boundary="b" * 3000
    ),
    "a false byte order mark": b"\r\n\xff\xfeall kept",
    "a meta tag": HTML + b"<meta charset=iso-2022-kr>\xe4 kept",
}


@pytest.mark.parametrize("name", PADDED)
def test_nothing_crowds_out_or_masks_the_text(name):
    assert "kept" in text_of(PADDED[name])


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("a &#x202E;enil eno&#x202C; b", "a one line b"),
        ("<p dir=rtl><bdo dir=rtl>c <bdo dir=ltr>ab</bdo><br>fe</bdo>", "ab c ef"),
        ("<p dir=rtl>not reversed <bdo dir=rtl>שלום</bdo>", "not reversed שלום"),
        ("Via<div style='display:inline'>gra</div><b style='display:block'>now</b>", "Viagra now"),
    ],
)
def test_letters_are_read_as_they_are_laid_out(html, text):
    assert text_of(mail(html, kind="text/html")) == text


@pytest.mark.parametrize("path", sorted(CASES.glob("*.eml")), ids=lambda path: path.stem)
def test_bare_crs_end_lines(path):
    raw = path.read_bytes().replace(b"\r\n", b"\n")
    usual, old = read_message(raw), read_message(raw.replace(b"\n", b"\r"))
    assert (old.subject, old.text, old.head.author) == (
        usual.subject,
        usual.text,
        usual.head.author,
    )


def test_a_bare_cr_in_a_field_starts_no_other():
    assert read_message(b"X: a\rFrom: boss@example.org\r\n\r\n").head.authors == []


@pytest.mark.parametrize(
    ("header", "author"),
    [
        ("boss@example.org <promo@example.net>", "promo@example.net"),
        ('"Pat <boss@example.org>" <promo@example.net>', "promo@example.net"),
        ("promo@example.net (boss@example.org)", "promo@example.net"),
        ('Shop: "News [weekly] <promo@example.net>', "promo@example.net"),
        ("=?utf-8?q?boss@example.org?= <promo@example.net>", "promo@example.net"),
        ("<promo@example.net", "promo@example.net"),
        ("Shop <Sale> <promo@example.net (x)>", "promo@example.net"),
        ("promo @example.net", "promo@example.net"),
        ('"a\\" <boss@example.org>" <promo@example.net>', "promo@example.net"),
        ("Nobody", ""),
    ],
)
def test_author(header, author):
    assert read_message(mail(author=header)).head.author == author


def test_one_bad_encoded_word_costs_only_itself():
    subject = read_message(
        mail(subject="=?utf-8?b?SGk=?= =?utf-8?b?Y?= and =?UTF-8*en?Q?caf=C3=A9_au?= lait")
    ).subject
    assert subject.startswith("Hi ") and subject.endswith(" and café au lait")


@pytest.mark.parametrize(
    "field",
    [
        b'attachment filename="a.exe"',
        b'attachment; filename="a;b.exe"',
        b'attachment; a="; filename=a.txt"; filename = (b) a.exe (c)',
        b"attachment; filename*1=.exe; filename*0=a",
        b"attachment; filename*=bogus'en'a%2Eexe",
        b"attachment" + b"; a=1" * 999 + b"; filename=" + b"a" * 9999 + b".exe",
    ],
    ids=range(6),
)
def test_a_file_keeps_its_ending(field):
    (found,) = read_message(part(b"a/b", b"", b"Content-Disposition: " + field)).attachments
    assert found.name.endswith(".exe")


@pytest.mark.parametrize(
    "fields",
    [
        b"; name=a.exe\nContent-Disposition: inline; filename=a.txt",
        b"; name=a.txt; name=a.exe",
        b"; name=a.txt\nContent-Type: a/b; name=a.exe",
    ],
)
def test_every_name_that_a_client_might_show_counts(fields):
    names = [found.name for found in read_message(part(b"a/b" + fields, b"x")).attachments]
    assert names == ["a.txt", "a.exe"]


def test_links_images_and_attachments():
    html = b'<a href="HTTP://bank.test@Evil.test:81/x">www.<b>bank</b>.test</a><img src=a.png>'
    named = b"Content-Disposition: attachment; filename*=utf-8''r%C3%A9sum%C3%A9.exe"
    message = read_message(
        multipart(
            part(b"text/html", html),
            part(b"image/png; name==?utf-8?q?=C3=A4.png?=", b""),
            part(b"application/pdf", b"", named),
        )
    )
    assert message.links == [("HTTP://bank.test@Evil.test:81/x", "www.bank.test", "evil.test")]
    assert message.images == 2
    assert message.attachments == [("ä.png", "image/png"), ("résumé.exe", "application/pdf")]


@pytest.mark.parametrize(
    ("build", "limit", "name"),
    [
        (nested, 100, "levels of MIME nesting"),
        (lambda n: b"Content-Type: message/rfc822\r\n\r\n" * n, 100, "levels of MIME nesting"),
        (lambda n: multipart(*[b"\r\nx"] * n), 10_000, "MIME parts"),
        (lambda n: b"X-A: b\r\n" * n + b"\r\nx", 10_000, "header fields"),
        (lambda n: b"X: " + b"a" * (n - 4) + b"\n\nx", 2_000_000, "bytes of headers"),
        (lambda n: multipart(b"\r\n" + b"--\n" * (n - 2)), 500_000, "lines that begin with --"),
    ],
)
def test_limits(judge, build, limit, name):
    assert judge(build(limit)).stage in ("svm", "lstm")
    verdict = judge(build(limit + 1))
    assert (verdict.action, verdict.stage) == ("reject", "limit")
    assert f"{limit} {name}" in verdict.reasons[0].text
    assert judge(build(limit + 1), '[actions]\non_limit = "tag"').action == "tag"
    allowed = judge(build(limit + 1), '[origin]\nallow = ["192.0.2.1"]', client_ip="192.0.2.1")
    assert (allowed.action, allowed.stage) == ("accept", "origin")


SAMPLES = [path.read_bytes() for path in sorted(CASES.glob("*.eml"))]
PIECES = [
    b"\r\n",
    b"\r\n\r\n",
    b"--",
    b"=?",
    b"?=",
    b"<",
    b'"',
    b";",
    b"=",
    b"\0",
    b"\xff",
    b"@",
    b"*",
]


@st.composite
def damaged_mail(draw):
    raw = draw(st.sampled_from(SAMPLES))
    for _ in range(draw(st.integers(1, 6))):
        at = draw(st.integers(0, len(raw)))
        piece = draw(st.sampled_from(PIECES) | st.binary(max_size=8))
        raw = raw[:at] + piece + raw[at + draw(st.integers(0, 8)) :]
    return raw


@given(st.lists(st.binary() | damaged_mail(), min_size=5, max_size=10))
def test_any_bytes_give_a_verdict(judge, messages):
    assert {judge(raw).stage for raw in messages} <= {"svm", "lstm"}


ALPHABETS = {
    "utf-8": "aé€ж日𝐩",
    "utf-16": "aé€ж日𝐩",
    "iso-8859-2": "ałž",
    "koi8-r": "aжЯ",
    "shift_jis": "a日ア",
    "iso-2022-jp": "a日ア",
    "gb2312": "a中文",
}
ENCODERS = {b"base64": base64.encodebytes, b"quoted-printable": quopri.encodestring, b"8bit": bytes}


@given(st.data(), st.sampled_from(list(ALPHABETS)), st.sampled_from(list(ENCODERS)), st.booleans())
def test_re_encoding_keeps_the_text(data, charset, encoding, crlf):
    text = data.draw(st.text(ALPHABETS[charset] + " =.-\n", max_size=200))
    encoding = b"base64" if charset == "utf-16" else encoding
    body = ENCODERS[encoding](text.encode(charset))
    head = b"Content-Type: text/plain; charset=%b\nContent-Transfer-Encoding: %b\n\n"
    raw = head % (charset.encode(), encoding) + body
    assert text_of(raw.replace(b"\n", b"\r\n") if crlf else raw) == " ".join(text.split())


@pytest.mark.parametrize("label", [b"iso-8859-1", b"shift_jis", b"utf-16"])
def test_a_utf_8_mark_overrules_the_label(label):
    head = b"Content-Type: text/plain; charset=%b\n\n" % label
    assert text_of(head + "Grüße, привет".encode("utf-8-sig")) == "Grüße, привет"
