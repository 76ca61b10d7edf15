"""Model-written mail for the tests."""

import random

from postsift.engine.checks.gtube import GTUBE
from postsift.milter.harness.tour import SAMPLES

HAM_TEXT = (SAMPLES / "01-colleague.eml").read_text().partition("\n\n")[2]
SPAM_TEXT = (SAMPLES / "05-advance-fee.eml").read_text().partition("\n\n")[2]
# Spam that the stand-in model lets through, and a message with a link that it flags.
PITCH = (
    "Hello, I run a small studio that restores garden benches and wondered whether your office "
    "has any that need work. We collect on Tuesdays, sand and oil them in our barn, and bring them "
    "back within the week. Let me know if a visit would suit you, and I will add you to the "
    "round.\n"
)
VARIANT = PITCH.replace("Hello", "Good morning").replace("Tuesdays", "Fridays")
OFFER = "Quick question: who looks after your window cleaning? Our crew is nearby every Monday.\n"
NOTICE = SPAM_TEXT + "The details are at https://bank.test/notice\n"
VERIFIER = '[authentication]\ntrusted_verifier = "v.example.org"\n'
HAM_WORDS = "meeting patch review kernel agenda notes release build thanks draft lunch".split()
SPAM_WORDS = "winner pills casino million urgent lottery cheap bonus loan prize crypto".split()
COMMON_WORDS = "the a to of and you we for is on this with today please our new now see".split()


def mail(text=HAM_TEXT, subject="Notes", author="a@sender.test", headers="", kind="text/plain"):
    lines = [f"From: {author}", "To: inbox@example.org", "Date: Mon, 04 Jan 2027 09:00:00 +0000"]
    lines += [f"Subject: {subject}"] if subject is not None else []
    lines += ["Message-ID: <1@sender.test>", f"Content-Type: {kind}; charset=utf-8"]
    raw = f"{headers}{chr(10).join(lines)}\n\n{text}".encode(errors="surrogateescape")
    return raw.replace(b"\n", b"\r\n")


def proven(text=HAM_TEXT, subject="Notes", author="a@sender.test", outcome="pass", **fields):
    """With the results of the verifier that VERIFIER names."""
    results = f"v.example.org; dkim={outcome} header.d={author.partition('@')[2]}"
    return f"Authentication-Results: {results}\r\n".encode() + mail(text, subject, author, **fields)


def reworded_pitch(seed):
    """One campaign's words in another order and from another sender: never a near-duplicate."""
    words = random.Random(seed).sample((PITCH + OFFER).split(), 45)
    return mail(" ".join(words), "Benches", f"a@studio{seed}.test")


def gtube(**fields):
    return mail(GTUBE + "\n", **fields)


def multipart(*parts, kind="mixed", boundary="b"):
    body = b"".join(b"--%b\r\n%b\r\n" % (boundary.encode(), part) for part in parts)
    head = f'Content-Type: multipart/{kind}; boundary="{boundary}"\r\n\r\n'
    return head.encode() + body + f"--{boundary}--\r\n".encode()


def wrapped(raw, kind=b"message/rfc822", author=b"a@sender.test", boundary="report"):
    """As SpamAssassin's `report_safe` leaves a message."""
    original = b"Content-Type: %b; x-spam-type=original\r\n\r\n%b" % (kind, raw)
    parts = multipart(b"\r\nContent analysis details", original, boundary=boundary)
    return b"From: %b\r\nX-Spam-Flag: YES\r\n%b" % (author, parts)


def forwarded(*parts):
    return b"From: pat@example.org\r\n" + multipart(b"\r\nThese got through.", *parts, boundary="f")


def enclosed(raw):
    return b"Content-Type: message/rfc822\r\n\r\n" + raw


def nested(depth):
    raw = b"\r\ninnermost"
    for level in range(depth):
        raw = multipart(raw, boundary=f"level{level}")
    return raw


def random_text(chance, is_spam):
    """Mostly common words, and some of each class, so that a few messages are hard."""
    own, other = (SPAM_WORDS, HAM_WORDS) if is_spam else (HAM_WORDS, SPAM_WORDS)
    words = chance.choices(COMMON_WORDS, k=20) + chance.choices(own, k=chance.randint(3, 9))
    words += chance.choices(other, k=chance.randint(0, 2))
    chance.shuffle(words)
    return f"{' '.join(words[:8])}. {' '.join(words[8:16])}.\n\n{' '.join(words[16:])}.\n"


def write_mbox(path, count, is_spam, seed=0):
    chance = random.Random(f"{seed}{is_spam}")
    messages = (mail(random_text(chance, is_spam), subject="Hello") for _ in range(count))
    separator = b"From a@sender.test Mon Jan  4 09:00:00 2027\n"
    path.write_bytes(b"".join(separator + raw.replace(b"\r", b"") + b"\n" for raw in messages))
    return path
