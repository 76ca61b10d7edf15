"""Mail through real Postfix while all is disturbed, with each recipient's copy accounted for."""

import itertools
import json
import os
import random
import re
import shutil
import signal
import socket
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple

from postsift.engine.errors import StoreError
from postsift.engine.site import Site
from postsift.engine.site.quarantine import NotHeld
from postsift.engine.state import StateFolder
from postsift.engine.store import held
from postsift.engine.store.databases import Databases
from postsift.engine.store.held import ON_THE_WAY, HeldSearch
from postsift.sockets import Address
from tests.rigs.common import filled, pss_megabytes, small_disk, wait_for
from tests.rigs.daemon import Daemon
from tests.rigs.gateway import HOLDS, HOLDS_TOO, OPEN, REFUSES, TAGS, policy_for
from tests.rigs.mail import HAM_TEXT, SPAM_TEXT, mail
from tests.rigs.mtas import Postfix

# A rule tells spam from ham, so that the right outcome is known under every model.
_POLICY = """megabytes = {room}
[actions]
on_error = "tempfail"
deadline = 3
tag = {tag}
[origin]
block = ["blocked.test"]
[history]
megabytes = 10
[[rules]]
name = "SOAK_SPAM"
subject = '^spam'
points = 200
"""
_POSTFIX = """
enable_long_queue_ids = yes
queue_run_delay = 2s
minimal_backoff_time = 1s
maximal_backoff_time = 2s
"""
# What spam should come to. Held mail of HOLDS is released, and the others' stays.
_FOR_SPAM = {OPEN: "plain", TAGS: "tagged", HOLDS: "released", HOLDS_TOO: "held", REFUSES: "held"}
_A_CONNECTION = 20
_PATIENCE = 120
_SUBJECT = re.compile(rb"Subject: (?:spam|ham) (\d+)")


class Letter(NamedTuple):
    sender: str
    recipients: list[str]
    is_spam: bool

    @property
    def is_refused(self):
        return self.sender.endswith("blocked.test") or (
            self.is_spam and self.recipients == [REFUSES]
        )


def letter(number):
    chance = random.Random(number)
    sender = "a@blocked.test" if number % 10 == 7 else "a@sender.test"
    return Letter(
        sender, chance.sample(list(_FOR_SPAM), chance.choice([1, 1, 2, 3])), number % 4 == 0
    )


def numbered(number):
    text, kind = (SPAM_TEXT, "spam") if number % 4 == 0 else (HAM_TEXT, "ham")
    return mail(text + f"Grüße {number}\n" * (number % 200), subject=f"{kind} {number}")


class Rig(NamedTuple):
    daemon: Daemon
    postfix: Postfix
    site: Site
    room: int


@contextmanager
def rig(folder, trained, messages):
    """The state is on a small disk of its own, which starts as a copy of `trained`."""
    room, listen = 20 + messages // 800, Postfix.socket_in(folder)
    with (
        small_disk(folder / "state", 120 + 2 * room) as state,
        Postfix(folder, Address.parse(listen), "tempfail", _POSTFIX) as postfix,
    ):
        shutil.copytree(trained / "models", state / "models")
        with Daemon(folder, _policy(postfix, room, 50), listen=listen, workers=2) as daemon:
            yield Rig(daemon, postfix, Site(Databases(StateFolder(state)), daemon.policy), room)


def _policy(postfix, room, tag):
    more = _POLICY.format(room=room, tag=tag)
    return policy_for(postfix.port, more).replace(" = 5\n", " = 50\n")


def calm(rig):
    yield from itertools.repeat(None)


def reloads(rig):
    state = rig.site.state
    for turn, model in enumerate(itertools.cycle(["starter", state.model_names()[-1]])):
        rig.daemon.write_policy(_policy(rig.postfix, rig.room, 49 + turn % 2))
        yield "policy"
        state.use_models([model])
        yield "model"
        rig.daemon.process.send_signal(signal.SIGHUP)
        yield "SIGHUP"


def full_disks(rig):
    while True:
        with filled(rig.daemon.state):
            yield "full disk"
            yield None
        yield None


def faults(rig):
    chance, swaps = random.Random(0), reloads(rig)

    def hit(number):
        with suppress(ProcessLookupError, IndexError):
            os.kill(chance.choice(rig.daemon.workers()), number)
        return number.name

    while True:
        yield hit(signal.SIGKILL)
        with filled(rig.daemon.state):
            yield "full disk"
            yield None
        rig.postfix.restart()
        yield "MTA restart"
        yield hit(signal.SIGSTOP)
        for _ in range(3):
            yield next(swaps)
            yield hit(signal.SIGKILL)


class Report(NamedTuple):
    events: Counter
    # Each recipient's copy, by what became of it.
    copies: Counter
    # The copies beyond the first, by the hand-over that a kill fell into.
    doubles: Counter
    deferrals: int
    memory: list[float]
    seconds: float


class _Ledger:
    def __init__(self):
        # For each message and recipient: what became of a copy, and the queue id that it had.
        self.seen = defaultdict(list)
        self.refused = set()
        # The messages whose end got no answer, or a deferral.
        self.interrupted = Counter()
        self.deferrals = 0


def soak(rig, numbers, connections, disturbances, pause):
    ledger, done, events, memory = _Ledger(), threading.Event(), Counter(), []

    def disturb():
        with closing(disturbances(rig)) as steps:
            for event in steps:
                events.update([event] if event else [])
                if done.wait(pause):
                    return
                memory.append(pss_megabytes(rig.daemon.process.pid))

    def repeat(step):
        while not done.wait(0.1):
            step(rig, ledger)

    started = time.monotonic()
    batches = [numbers[at : at + _A_CONNECTION] for at in range(0, len(numbers), _A_CONNECTION)]
    with ThreadPoolExecutor(3) as helpers, ThreadPoolExecutor(connections) as senders:
        jobs = [helpers.submit(disturb), *(helpers.submit(repeat, s) for s in (_release, _collect))]
        try:
            list(senders.map(lambda batch: _send(rig.postfix.port, list(batch), ledger), batches))
        finally:
            done.set()
        for job in jobs:
            job.result()
    wait_for(lambda: _is_settled(rig, ledger), "all mail to arrive", _PATIENCE + len(numbers) / 100)
    seconds = time.monotonic() - started
    _collect(rig, ledger)
    _collect_held(rig, ledger)
    copies, doubles = _account(numbers, ledger, events, _not_kept(rig.daemon))
    return Report(events, copies, doubles, ledger.deferrals, memory, seconds)


def _send(port, waiting, ledger):
    """Tries again after a deferral or a lost connection, as an MTA would."""
    patience = time.monotonic() + _PATIENCE
    while True:
        with (
            suppress(OSError),
            socket.create_connection(("127.0.0.1", port), _PATIENCE) as line,
            line.makefile("rb") as replies,
        ):
            line.sendall(b"EHLO mail.sender.test\r\n")
            _code(replies), _code(replies)
            while waiting and _offer(line, replies, waiting[-1], ledger):
                waiting.pop()
            line.sendall(b"QUIT\r\n")
        if not waiting:
            return
        assert time.monotonic() < patience, f"message {waiting[-1]} is always deferred"
        ledger.deferrals += 1
        time.sleep(0.05)


def _offer(line, replies, number, ledger):
    """Pipelined, which takes two round trips. Returns whether the answer is final."""
    sender, recipients, _ = letter(number)
    commands = ["RSET", f"MAIL FROM:<{sender}>", *(f"RCPT TO:<{to}>" for to in recipients), "DATA"]
    line.sendall("".join(f"{command}\r\n" for command in commands).encode())
    _, *codes, code = [_code(replies) for _ in commands]
    if any(each // 100 == 4 for each in (*codes, code)):
        return False
    if code == 354:
        assert set(codes) == {250}
        ledger.interrupted[number] += 1
        line.sendall(numbered(number) + b".\r\n")
        if (code := _code(replies)) // 100 == 4:
            return False
        ledger.interrupted[number] -= 1
    if code != 250:
        ledger.refused.add(number)
    return True


def _code(replies):
    while (line := replies.readline())[3:4] == b"-":
        pass
    if not line:
        raise ConnectionResetError
    return int(line[:3])


def _release(rig, ledger):
    # The disk may be full, and the daemon may be handing it over.
    with suppress(StoreError, NotHeld):
        for message in rig.site.quarantine.list(HeldSearch(recipient=HOLDS), 20):
            rig.site.quarantine.release(message.id, "soak", [HOLDS])


def _collect(rig, ledger):
    for file in list(rig.postfix.mailbox.glob("*")):
        head, _, body = file.read_bytes().partition(b"\n\n")
        file.unlink()
        if not (subject := _SUBJECT.search(head)):  # a digest
            continue
        number, marks = int(subject[1]), head.count(b"X-Spam-Status:")
        assert body == numbered(number).replace(b"\r", b"").partition(b"\n\n")[2]
        is_handed_over = b"(postsift) with" in head
        assert (marks == 1 and b"tests=CONTENT" in head) or (not marks and is_handed_over), head
        fate = "released" if not marks else "tagged" if b"X-Spam-Flag: YES" in head else "plain"
        recipient = re.search(rb"Delivered-To: (.*)", head)[1].decode()
        ledger.seen[number, recipient].append((fate, *re.findall(r" id (\w+)", head.decode())))


def _is_settled(rig, ledger):
    _release(rig, ledger)
    _collect(rig, ledger)
    searches = HeldSearch(recipient=HOLDS), HeldSearch(states=ON_THE_WAY)
    if any(map(rig.site.quarantine.count, searches)):
        return False
    for name in ("incoming", "active", "deferred", "active"):
        for file in (rig.postfix.queue / name).rglob("*"):
            # A file that a killed cleanup left half written is not executable, and is never sent.
            with suppress(FileNotFoundError):
                if file.is_file() and file.stat().st_mode & 0o100:
                    return False
    time.sleep(0.2)
    return True


def _collect_held(rig, ledger):
    """Takes them out, so that the next run starts with none."""
    with rig.site.databases.site() as database:
        messages = held.find(database, HeldSearch(), 10**9)
        for message in messages:
            number, data = int(message.subject.split()[1]), held.data_of(database, message.id)
            assert (data.head + data.body).endswith(numbered(number))
            for copy in message.copies:
                ledger.seen[number, copy.recipient].append(("held", message.queue_id))
        held.remove(database, [message.id for message in messages])
    for file in rig.postfix.held():
        data = file.read_bytes()
        for to in (to for to in _FOR_SPAM if b"R%c%b" % (len(to), to.encode()) in data):
            ledger.seen[int(_SUBJECT.search(data)[1]), to].append(("held by the MTA", file.name))
        file.unlink()


def complaints(daemon):
    """The daemon's warnings and failed scans, which explain the deferrals."""
    with daemon.log.open() as log:
        lines = (json.loads(line) for line in log if re.search('"(warning|error)"', line))
        texts = (each.get("message") or each.get("detail", "") for each in lines)
        return Counter(re.sub(r"\S*\d\S*", "N", text)[:150] for text in texts)


def _not_kept(daemon):
    with daemon.log.open() as log:
        return {re.search(r'"queue_id": "(\w+)"', line)[1] for line in log if "NOT_KEPT" in line}


def _account(numbers, ledger, events, not_kept):
    copies, doubles, handed_twice, unexplained = Counter(), Counter(), set(), set()
    kills = events["SIGKILL"] + events["SIGSTOP"] + events["MTA restart"]
    for number in numbers:
        sent = letter(number)
        assert (number in ledger.refused) == sent.is_refused, f"message {number}: wrong reply"
        for to in sent.recipients:
            seen = ledger.seen.pop((number, to), [])
            assert bool(seen) != sent.is_refused, f"message {number} to {to}: {seen or 'lost'}"
            wanted = "refused" if sent.is_refused else _FOR_SPAM[to] if sent.is_spam else "plain"
            for fate, *queue_ids in seen:
                # Anything else needs a full or locked disk. A killed worker may not log that.
                if fate != wanted and queue_ids[0] not in not_kept:
                    assert len(queue_ids) == 1, f"message {number} to {to} was {fate}"
                    unexplained.add(number)
            fate = seen[0][0] if seen else wanted
            copies[fate if fate in (wanted, "held by the MTA") else "shared"] += 1
            # Its last queue id is that of its arrival, and its first that of its delivery.
            arrivals = {each[-1] for each in seen}
            assert len(arrivals) <= 1 + ledger.interrupted[number], f"message {number}: {seen}"
            doubles["from the sender"] += max(len(arrivals) - 1, 0)
            doubles["to the MTA"] += len(set(seen)) - len(arrivals)
            doubles["to the mailbox"] += len(seen) - len(set(seen))
            handed_twice.update([number] * (len(set(seen)) > len(arrivals)))
    assert not ledger.seen, f"copies that nobody sent: {ledger.seen}"
    assert len(unexplained) <= kills, f"wrong outcomes: {unexplained}"
    assert len(handed_twice) <= kills and (kills or not doubles.total()), doubles
    assert events["MTA restart"] or not doubles["to the mailbox"]
    return copies, +doubles
