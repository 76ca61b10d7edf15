"""Time and memory for messages that are built to be costly."""

import base64
import os
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import click

from bench.common import print_table
from postsift.engine.content import STARTER
from postsift.engine.content.model_files import load_model
from postsift.engine.mail.limits import MAX_FIELDS, LimitError
from postsift.engine.mail.message import read_head
from postsift.engine.mail.parts import find_parts
from postsift.engine.scan import scan
from postsift.engine.settings.policy import Policy
from postsift.engine.verdict import Envelope
from tests.rigs.common import megabytes, open_folder
from tests.rigs.costly import beside_costly_mail, cases
from tests.rigs.mail import multipart

SIZES = (25_000, 250_000, 2_500_000, 25_000_000)
HTML = b"Content-Type: text/html\r\n\r\n"


def filled(start, unit, end=b""):
    def build(size):
        if b"%d" not in unit:
            return start + unit * (size // len(unit)) + end
        return start + b"".join(unit % n for n in range(size // (len(unit) + 4))) + end

    return build


def parts(start, unit, end=b"", most=9_999):
    def build(size):
        count = min(size // 200, most)
        return multipart(*[filled(start, unit, end)(size // count)] * count)

    return build


def styled(rule, element):
    def build(size):
        return filled(HTML + b"<style>", rule, b"</style>")(min(size // 2, 400_000)) + element * (
            size // 2 // len(element)
        )

    return build


def deep(size):
    raw = filled(b"\r\n", b"--b\r\n")(size)
    for level in range(100):
        raw = multipart(raw, boundary=f"b{level}")
    return raw


def encoded_messages(size):
    return (
        b"Content-Type: message/rfc822\nContent-Transfer-Encoding: quoted-printable\n\n" * 99
    ) + b"word\n" * (size // 5)


def all_at_once(size):
    """Each budget is spent in one message."""
    shapes = ("CSS colours", "international links", "unlabelled 8-bit text")
    dashes = b"Content-Type: a/b\r\n\r\n" + b"--\r\n" * min(size // 20, 480_000)
    small = [b"x\r\n" + HTML + b"<p>a" * 20] * min(size // 1000, 9_900)
    return multipart(*(SHAPES[name](size // 8) for name in shapes), dashes, *small)


SHAPES = {
    "one line": filled(b"\r\n", b"a"),
    "distinct words": filled(b"\r\n", b"word%d "),
    "empty lines": filled(b"\r\nx", b"\n", b"x"),
    "unlabelled 8-bit text": filled(b"\r\n", b"\xe4\xf6 \xc0\xd1"),
    "zero-width characters": filled(b"\r\n", "a\u200b".encode()),
    "plain links": filled(b"\r\n", b"http://h%d.test/ "),
    "padded base64": filled(b"Content-Transfer-Encoding: base64\r\n\r\n", b"YQ=="),
    "quoted-printable": filled(b"Content-Transfer-Encoding: quoted-printable\r\n\r\n", b"= \t"),
    "calendar": filled(b"Content-Type: text/calendar\r\n\r\n", b"SUMMARY;a\n "),
    "huge header": filled(b"Subject:", b" a\r\n", b"\r\nx"),
    "huge From": filled(b"From: ", b'"(<a,', b"\r\n\r\nx"),
    "many From fields": lambda size: (b"From: " + b'\\"a' * (size // 27_000) + b"\r\n") * 9_000,
    "escaped quotes in From": lambda size: (b"From: " + b'\\"' * (size // 20) + b"\r\n") * 10,
    "encoded words": filled(b"Subject: ", b"=?utf-8?b?YQ==?= ", b"\r\n\r\nx"),
    "parameters": filled(b"Content-Type: multipart/mixed", b';a="', b"; boundary=b\r\n\r\nx"),
    "deep HTML": filled(HTML, b"<div>"),
    "deep tables": filled(HTML, b"<table><td>a"),
    "stray end tags": lambda size: HTML + b"<span>" * 6000 + b"</p></x>" * (size // 8),
    "unclosed formatting": filled(HTML, b"<p><b a=%d>x"),
    "long link, reopened": lambda size: (
        HTML + b"<p><a href=%b>" % (b"x" * (size // 2)) + b"<p>x" * (size // 8)
    ),
    "many attributes, reopened": lambda size: (
        filled(HTML + b"<p><b", b" a%d", b">")(size // 2) + b"<p>x" * (size // 8)
    ),
    "attributes": filled(HTML + b"<a", b" a%d", b">"),
    "attributes holding >": filled(HTML + b"<a", b' a%d=">"', b">"),
    "attributes in 64 parts": parts(HTML + b"<a", b" a%d", b">", most=64),
    "attributes of body": filled(HTML, b"<body a%d b c d e>"),
    "HTML links": filled(HTML, b"<a href=http://h%d.test>www.a.test</a>"),
    "inline styles": filled(HTML, b"<i style='" + b"a:b;" * 40 + b"top:-%d'>x</i>"),
    "style sheet": lambda size: (
        filled(HTML + b"<style>", b"* * *,.c%d{color:#fff}")(size // 2)
        + b"</style>"
        + b"<div>" * (size // 10)
    ),
    "open comments": filled(HTML, b"<!--"),
    "entities": filled(HTML, b"&nbsp;&#8203;a"),
    "dashed lines, 100 deep": deep,
    "encoded messages, 99 deep": encoded_messages,
    "HTML parts": parts(HTML, b"<div>a"),
    "64 styled parts": parts(HTML + b"<style>", b".c%d{display:none}", most=64),
    "attachment names": parts(b'Content-Type: a/b; name="', b"=?utf-8?q?a?= ", b'"\r\n'),
    "multipart parameters": parts(b"Content-Type: multipart/mixed; boundary=x", b';a="', b"\r\n"),
    "fields in parts": parts(b"", b"a:\r\n"),
    "long selectors": styled(b"x" + b" div > div" * 20 + b".c%d{color:#fff}", b"<div>"),
    "sibling selectors": styled(b"p ~ :nth-last-of-type(%dn) ~ *:has(b){display:none}", b"<p>a"),
    "selectors on a crowded ancestor": lambda size: styled(b"[a*=x%d] p{color:red}", b"<p>a")(
        size // 2
    ).replace(b"</style>", b"</style><div a=%b>" % (b"x" * (size // 2))),
    "counting selectors": styled(b"*" + b":nth-last-of-type(n)" * 20 + b"{top:-%dpx}", b"<p>a"),
    "wide selectors, deep": lambda size: styled(
        b":not(" + b"a," * 200 + b"div,x%d,body,html) p{color:red}", b"<p>a"
    )(size).replace(b"</style>", b"</style>" + b"<div>" * 500),
    "child selectors, deep": lambda size: styled(
        b"x%d " + b"div > div " * 45 + b"p{color:red}", b"<p>a"
    )(size).replace(b"</style>", b"</style>" + b"<div>" * 500),
    "all at once": all_at_once,
    "selector list": filled(HTML + b"<style>", b"#a%d,", b"p{display:none}"),
    "nested rules": filled(HTML + b"<style>", b"a{top:-%d;"),
    "CSS escapes": filled(HTML + b"<style>p{", b"\\61 %d:(;"),
    "CSS colours": filled(HTML, b"<p style='color:hsl(%d,9%%,9%%);background:#000'>a"),
    "clipped boxes": filled(HTML, b"<div style='position:absolute;left:-9999px'>a"),
    "nested hidden text": lambda size: HTML + b"<div hidden>" * 500 + b"a " * (size // 2),
    "nested links": lambda size: HTML + b"<i href=a>" * 500 + b"a " * (size // 2),
    "nested templates": lambda size: HTML + b"<template>" * 500 + b"a " * (size // 2),
    "misnested formatting": lambda size: filled(HTML + b"<b><div>" * 500, b"</b><b>")(size),
    "Outlook comments": lambda size: HTML + b"<!--[if mso]>" + b"&lt;a href=b " * (size // 13),
    "reversed text": filled(b"\r\n", "\u202ea\u202d".encode()),
    "international links": filled(b"\r\n", ("www.%d." + "é" * 60 + ".test ").encode()),
    "long international links": filled(
        HTML, ("<a href=//%d" + "".join(map(chr, range(0x4E00, 0x4EF0))) + ".test>").encode()
    ),
    "wrapped links": filled(b"\r\n", b"http://a%d.test/" + b"?u=http://b.test/" * 100 + b" "),
    "dots and slashes": filled(b"\r\n", b"a." * 100 + b"zz/ "),
    "alternatives": lambda size: parts(b"\r\n", "é%d words ".encode())(size).replace(
        b"mixed", b"alternative"
    ),
    "ambiguous parts": parts(
        b"x\nContent-Type: a/b\nContent-Type: text/html\n\n", b"<p>a", most=3000
    ),
    "unlabelled parts": parts(b"\r\n", b"\xe4\xf6 \xc0\xd1"),
    "file name in sections": filled(b"Content-Type: a/b", b";name*%d*=%%41", b"\r\n\r\nx"),
    "escapes in parameters": filled(b"Content-Type: a/b; name", b';\\";\\(', b"\r\n\r\nx"),
    "near links in 64 parts": parts(b"\r\n", b"a.zz/ ", most=64),
    "hidden tags, reopened": lambda size: filled(
        HTML + b"<!--%b-->" % (b"x" * (size // 2)) + b"<div>" * 490, b"<p><b hidden a=%d>x"
    )(size // 2),
    "header comments": filled(b"Content-Type: text/plain; charset", b" (a(", b"\r\n\r\nx"),
    "uuencoded text": filled(b"Content-Transfer-Encoding: x-uuencode\r\n\r\n", b"#86)C\n"),
    "bare CRs": filled(b"To: a\r\r", b"a\r"),
    "base64 attachment": lambda size: multipart(
        b"Content-Type: a/b\r\n\r\n" + base64.encodebytes(bytes(size * 3 // 4))
    ),
}


def measure(name, size):
    model, raw = load_model(STARTER), SHAPES[name](size)
    scan(Envelope(), "From: a@b.test\r\n\r\nwаrm".encode(), Policy(), model)
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before, started = megabytes(os.getpid(), "status", "VmRSS"), time.process_time()
    verdict = scan(Envelope(), raw, Policy(), model)
    seconds = time.process_time() - started
    assert verdict.stage != "error", verdict.reasons
    added = megabytes(os.getpid(), "status", "VmHWM") - before
    return f"{1000 * seconds:.0f} ms, {added:.0f} MB" + ", refused" * (verdict.stage == "limit")


def through_postfix(shapes):
    """Postfix takes 10 MB by default, and cuts long fields, so the shapes are sent at 2.5 MB."""
    built = (SHAPES[name](2_500_000) for name in shapes)
    messages = [b"Subject: costly\r\n" + raw for raw in built if not is_refused(raw)]
    with open_folder() as folder:
        waits, sent = beside_costly_mail(folder, cases() + messages, 1000, workers=1, pause=0.1)
    row = [sent, len(waits), f"{statistics.median(waits):.2f} s", f"{max(waits):.2f} s"]
    print_table(["Costly", "Others, all scanned", "Median wait", "Longest wait"], [row])


def is_refused(raw):
    try:
        find_parts(raw, 0)
    except LimitError:
        return True
    return len(read_head(raw).fields) >= MAX_FIELDS


@click.command()
@click.option("--through-postfix", "is_live", is_flag=True, help="Time other mail beside them.")
@click.argument("shapes", nargs=-1, type=click.Choice(list(SHAPES)), metavar="[SHAPE]...")
def main(shapes, is_live):
    if is_live:
        through_postfix(shapes or SHAPES)
        return

    def row(name):
        for size in SIZES:
            with ProcessPoolExecutor(1, get_context("fork")) as fresh:
                yield fresh.submit(measure, name, size).result()

    header = ["Shape", *(f"{size / 1e6:g} MB" for size in SIZES)]
    print_table(header, ([name, *row(name)] for name in shapes or SHAPES))


if __name__ == "__main__":
    main()
