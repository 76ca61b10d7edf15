"""Mutated MIME: no word that Python's `email` package shows may be missing from what is read."""

import base64
import email
import os
import quopri
import random
import re

import pytest

from postsift.engine.mail.message import read_message
from postsift.engine.mail.views import NEW_WORDS

MESSAGES = int(os.environ.get("POSTSIFT_TEST_MESSAGES", "1500"))
SEED = int(os.environ.get("POSTSIFT_TEST_SEED", "0"))
WORD = re.compile(r"w\d{4}w")
ENCODERS = {b"base64": base64.encodebytes, b"quoted-printable": quopri.encodestring, b"7bit": bytes}
LINES = [
    *(b"", b"", b" ", b"stray line", b"X-A: b", b"--", b"-----------", b"--b0", b"--b0--", b"--b1"),
    *(b"--b1--", b"--b1 \t", b"--b0x", b"=", b"From here", b": no name", b"Content-Type : a/b"),
    *(b"Content-Type: image/png", b"Content-Type: text/plain", b"Content-Type: message/rfc822"),
    *(b"Content-Type: multipart/mixed; boundary=b1", b"Content-Disposition: inline"),
    *(b"Content-Transfer-Encoding: base64", b"Content-Transfer-Encoding: 8bit (base64)"),
]
PARAMETERS = [
    *(b"; a=1" * 20, b"; xboundary=b1", b'; a="; boundary=b1"', b"; boundary=b1", b" (comment)"),
    *(
        b"; charset=utf-16",
        b"; charset=utf-7",
        b"; charset=bogus",
        b';a="',
        b";",
        b"\n ",
        b" " * 300,
    ),
    *(b"; boundary*0=b; boundary*1=0", b"; charset*=''utf-8", b"; name=a.txt", b"; a=("),
]
BYTES = [b"\r", b"\n", b" ", b"=", b'"', b";", b"(", b"\\", b"/", b":", b"-", b"\0", b"\xff", b""]


def generated_part(chance, depth=0):
    kind = chance.choice(["text"] * (1 + 2 * depth) + ["multipart"] * 3 * (depth < 2) + ["message"])
    if kind == "message":
        return b"Content-Type: message/rfc822\n\nSubject: a\n" + generated_part(chance, depth + 1)
    if kind == "multipart":
        parts = [generated_part(chance, depth + 1) for _ in range(chance.randint(1, 2))]
        subtype = chance.choice([b"mixed", b"related", b"alternative"])
        head = b'Content-Type: multipart/%b; boundary="b%d"\n\n' % (subtype, depth)
        return head + b"".join(b"--b%d\n%b\n" % (depth, p) for p in parts) + b"--b%d--\n" % depth
    # Each word has letters of its own beside it, so that no two parts say the same.
    words = (
        b"w%04dw %b" % (chance.randrange(10_000), bytes(chance.choices(b"abcdefgh", k=7)))
        for _ in range(12)
    )
    encoding = chance.choice(list(ENCODERS))
    head = b"Content-Type: text/plain; charset=utf-8\nContent-Transfer-Encoding: %b\n\n" % encoding
    return head + ENCODERS[encoding](b" ".join(words))


def mutated(raw, chance):
    lines = raw.split(b"\n")
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(lines))
        line, cut = lines[at], chance.randint(0, len(lines[at]))
        extended = line.replace(b";", chance.choice(PARAMETERS) + b";", 1)
        lines[at : at + 1] = chance.choice(
            [
                [chance.choice(LINES), line],
                [extended],
                [line + chance.choice(PARAMETERS) if b":" in line else line],
                [line[:cut] + chance.choice(BYTES) + line[cut + chance.randint(0, 1) :]],
                [line, line],
                [line.upper()],
                [] if lines[1:] else [line],
            ]
        )
    return chance.choice([b"\n", b"\r\n"]).join(lines)


def shown_by_python(raw):
    words = set()
    for part in email.message_from_bytes(raw).walk():
        if part.get_content_maintype() == "text":
            data = part.get_payload(decode=True)
            try:
                words.update(
                    WORD.findall(data.decode(part.get_content_charset("ascii"), "replace"))
                )
            except (LookupError, ValueError):
                words.update(WORD.findall(data.decode("latin-1")))
    return words


def test_no_word_that_python_shows_is_missing():
    chance, compared, missing = random.Random(SEED), 0, []
    for _ in range(MESSAGES):
        raw = mutated(b"Subject: a\n" + generated_part(chance), chance)
        try:
            shown = shown_by_python(raw)
        except TypeError:  # it fails on some RFC 2231 parameters
            continue
        message = read_message(raw)
        assert message.faults == (), raw
        compared += len(shown)
        lost = shown - set(WORD.findall(" ".join([message.text, *message.other_views])))
        # An alternative that is not chosen is kept only if it says something more than a stub.
        if len(lost) > (NEW_WORDS if b"alternative" in raw.lower() else 0):
            missing.append((raw, sorted(lost)))
    assert compared > 10 * MESSAGES
    assert sorted(missing, key=lambda pair: len(pair[0])) == []


def test_plain_words_count_where_a_comment_makes_base64_unknown_to_some():
    body = base64.encodebytes(b"one two three " * 30) + b"--x\nw1234w and more"
    raw = b"Content-Transfer-Encoding: base64 (comment)\n\n" + body
    assert shown_by_python(raw) == {"w1234w"}
    assert "w1234w" in " ".join(read_message(raw).other_views)


TEXT = b"Content-Transfer-Encoding: base64\n\n" + base64.encodebytes(b"one w1234w two") + b"\n"
MIXED = b"Content-Type: multipart/mixed; boundary=b\n\n--b\n"


@pytest.mark.parametrize(
    "raw",
    [
        b"Content-Transfer-Encoding: base64\n\n" + b"b25lIHR3\n" * 30 + b"abc\n\nand w1234w after",
        b"\n" + MIXED + b"\none\n--b--\nw1234w",
        MIXED + b"--x: y\n" + TEXT + b"--b--\n",
        MIXED + b"--b--\nFrom here\n" + TEXT + b"--b--\n",
        b"Content-Type: multipart/mixed; boundary*0=a; boundary=b\n\n--b\n"
        + b"Content-Type: text/plain\nContent-Type: image/png\n"
        + TEXT,
    ],
    ids=["footer", "no fields", "dashed field", "mbox line", "two forms of a boundary"],
)
def test_rarer_damage_hides_no_word(raw):
    message = read_message(raw)
    assert shown_by_python(raw) == {"w1234w"}
    assert "w1234w" in " ".join([message.text, *message.other_views])
