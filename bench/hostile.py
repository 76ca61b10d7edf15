"""Time and memory for messages that are built to be costly, yet stay below every limit."""

import base64
import os
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import click

from bench.common import print_table
from postsift.engine.content.model_files import STARTER, load_model
from postsift.engine.scan import scan
from postsift.engine.settings.policy import Policy
from postsift.engine.verdict import Envelope
from tests.rigs.common import megabytes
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


def deep(size):
    raw = filled(b"\r\n", b"--b\r\n")(size)
    for level in range(100):
        raw = multipart(raw, boundary=f"b{level}")
    return raw


def encoded_messages(size):
    return (
        b"Content-Type: message/rfc822\nContent-Transfer-Encoding: quoted-printable\n\n" * 99
    ) + b"word\n" * (size // 5)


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
    assert verdict.stage in ("svm", "lstm"), verdict.reasons
    return f"{1000 * seconds:.0f} ms, {megabytes(os.getpid(), 'status', 'VmHWM') - before:.0f} MB"


@click.command()
@click.argument("shapes", nargs=-1, type=click.Choice(list(SHAPES)), metavar="[SHAPE]...")
def main(shapes):
    def row(name):
        for size in SIZES:
            with ProcessPoolExecutor(1, get_context("fork")) as fresh:
                yield fresh.submit(measure, name, size).result()

    header = ["Shape", *(f"{size / 1e6:g} MB" for size in SIZES)]
    print_table(header, ([name, *row(name)] for name in shapes or SHAPES))


if __name__ == "__main__":
    main()
