"""Mail through real Postfix while the daemon is disturbed, with every message accounted for."""

import itertools
import os
import random
import re
import signal
import smtplib
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from postsift.engine.state import StateFolder
from tests.rigs.common import pss_megabytes
from tests.rigs.mail import HAM_TEXT, SPAM_TEXT, mail

POLICY = (
    '[actions]\non_error = "tempfail"\ndeadline = 3\ntag = {}\n[origin]\nblock = ["blocked.test"]\n'
)
_A_CONNECTION = 20
_TRIES = 100


def numbered(number):
    text = (SPAM_TEXT if number % 3 == 0 else HAM_TEXT) + f"Grüße {number}\n" * (number % 200)
    return mail(text, subject=f"soak {number}")


def is_blocked(number):
    return number % 10 == 7


def send_all(postfix, numbers, connections):
    """Tries deferred mail again, as an MTA would. Counts the replies by their first digit."""

    def send(batch):
        replies, waiting = Counter(), list(batch)
        for _ in range(_TRIES):
            with postfix.smtp() as smtp:
                while waiting and (code := _reply(smtp, waiting[-1])) // 100 != 4:
                    assert code == (550 if is_blocked(waiting.pop()) else 250)
                    replies[code // 100] += 1
            if not waiting:
                return replies
            replies[4] += 1
        raise AssertionError(f"message {waiting[-1]} was deferred {_TRIES} times")

    batches = [numbers[at : at + _A_CONNECTION] for at in range(0, len(numbers), _A_CONNECTION)]
    with ThreadPoolExecutor(connections) as pool:
        return sum(pool.map(send, batches), Counter())


def _reply(smtp, number):
    sender = "a@blocked.test" if is_blocked(number) else "a@sender.test"
    try:
        smtp.sendmail(sender, "inbox@example.org", numbered(number))
    except smtplib.SMTPRecipientsRefused as refused:
        return refused.recipients["inbox@example.org"][0]
    except smtplib.SMTPResponseException as refused:
        return refused.smtp_code
    return 250


def reloads(daemon):
    """Endless steps that swap the policy and the model. The state must hold a trained model."""
    state = StateFolder(daemon.state)
    for turn, model in enumerate(itertools.cycle(["starter", state.current_name()])):
        daemon.write_policy(POLICY.format(5 + turn % 2))
        yield "policy"
        state.use_models([model])
        yield "model"
        daemon.process.send_signal(signal.SIGHUP)
        yield "SIGHUP"


def faults(daemon):
    chance, swaps = random.Random(0), reloads(daemon)
    for number in itertools.cycle([signal.SIGKILL, signal.SIGSTOP, signal.SIGKILL]):
        with suppress(ProcessLookupError, IndexError):
            os.kill(chance.choice(daemon.workers()), number)
        yield number.name
        yield next(swaps)


def soak(daemon, postfix, numbers, connections, disturbances, pause):
    done, events, memory = threading.Event(), Counter(), []

    def disturb():
        for event in disturbances:
            events[event] += 1
            if done.wait(pause):
                return
            memory.append(pss_megabytes(daemon.process.pid))

    started = time.monotonic()
    with ThreadPoolExecutor(1) as pool:
        disturbing = pool.submit(disturb)
        try:
            replies = send_all(postfix, numbers, connections)
        finally:
            done.set()
        disturbing.result()
    seconds = time.monotonic() - started

    expected = [number for number in numbers if not is_blocked(number)]
    arrived = []
    for raw in postfix.delivered(len(expected)):
        head, _, body = raw.partition(b"\n\n")
        arrived.append(int(re.search(rb"Subject: soak (\d+)", head)[1]))
        assert body == numbered(arrived[-1]).replace(b"\r", b"").partition(b"\n\n")[2]
        assert head.count(b"X-Spam-Status:") == 1 and b"tests=CONTENT" in head
    assert sorted(arrived) == expected
    return replies, events, memory, seconds
