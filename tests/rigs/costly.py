"""Ordinary spam through real Postfix, while costly mail arrives on another connection."""

import lzma
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from tests.rigs.common import ROOT
from tests.rigs.daemon import Daemon
from tests.rigs.mail import SPAM_TEXT, mail
from tests.rigs.mtas import Postfix

_SENDERS = 4


def cases():
    paths = sorted(ROOT.glob("tests/cases/costly/*.xz"))
    return [lzma.decompress(path.read_bytes()).partition(b"\n")[2] for path in paths]


def beside_costly_mail(folder, costly, others, workers, pause=0.0):
    """The seconds that each other message waited, and the number of costly ones.

    Each costly message is sent at least once. Fails if any message arrives unscanned.
    """
    done = threading.Event()

    def send(raw):
        raw = raw.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
        started = time.monotonic()
        with postfix.smtp() as smtp:
            smtp.sendmail("a@sender.test", "inbox@example.org", raw)
        return time.monotonic() - started

    def send_other(number):
        time.sleep(pause)
        return send(mail(SPAM_TEXT, "Your fund", headers=f"X-Other: {number}\n"))

    def send_costly():
        sent = 0
        while sent < len(costly) or not done.is_set():
            send(costly[sent % len(costly)])
            sent += 1
        return sent

    with (
        Daemon(folder, listen=Postfix.socket_in(folder), workers=workers) as daemon,
        Postfix(folder, daemon.address) as postfix,
        ThreadPoolExecutor(_SENDERS + 1) as pool,
    ):
        stream = pool.submit(send_costly)
        try:
            waits = list(pool.map(send_other, range(others)))
        finally:
            done.set()
        heads = [raw.partition(b"\n\n")[0] for raw in postfix.delivered(others + stream.result())]
    assert all(re.search(rb"X-Spam-Status:.*?CONTENT", head, re.DOTALL) for head in heads)
    ordinary = [head for head in heads if b"\nX-Other: " in head]
    assert len(ordinary) == others
    untagged = [head for head in ordinary if b"X-Spam-Flag: YES" not in head]
    assert not untagged, (len(untagged), untagged[0])
    return waits, stream.result()
