"""Has files opened in other processes, within one message's budget of processor time."""

import hashlib
import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from mmap import MADV_DONTNEED, mmap
from typing import TypeVar

import msgspec

from postsift.engine.clock import Clock
from postsift.engine.mail.attachments import limits
from postsift.engine.mail.attachments.found import Found, Hazard
from postsift.engine.mail.attachments.kinds import LEAVES
from postsift.engine.mail.attachments.protocol import Done, Ended, Findings, Reply, Request, line
from postsift.engine.mail.attachments.read import Sealed

T = TypeVar("T")

_LAUNCHER = "postsift.engine.mail.attachments.launcher"
_KEPT_IDLE = 1
_PIECE = 1 << 18
_REPLY_BYTES = 8_000_000
_LEAST_SECONDS = 0.02
_DECODED_A_SECOND = 100_000_000
_FIRST_PAUSE = 0.005
_LOGO_BYTES = 200_000
_LOGOS = 4096
_CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGILL, signal.SIGTRAP)
_decode_reply = msgspec.json.Decoder(Reply).decode
log = logging.getLogger(__name__)


class _Openers:
    """This process's launcher, and its connections to openers that wait for a file."""

    def __init__(self, launcher: socket.socket | None = None) -> None:
        self.places = threading.Semaphore(limits.OPENERS)
        # Digests of pictures that held nothing. The same logos come again and again.
        self.blank: set[bytes] = set()
        self.faults: set[str] = set()
        self._lock = threading.Lock()
        self._launcher = launcher
        self._idle: list[socket.socket] = []

    def take(self, fresh: bool) -> socket.socket:
        with self._lock:
            if self._idle and not fresh:
                return self._idle.pop()
            ours, theirs = socket.socketpair()
            with theirs:
                try:
                    self._ask_for_opener(theirs)
                except ConnectionError:  # it has ended for lack of work
                    self._ask_for_opener(theirs)
            return ours

    def give_back(self, opener: socket.socket) -> None:
        with self._lock:
            self._idle.append(opener)
            if len(self._idle) > _KEPT_IDLE:
                self._idle.pop(0).close()

    def close(self) -> None:
        for each in filter(None, (self._launcher, *self._idle)):
            each.close()

    def _ask_for_opener(self, connection: socket.socket) -> None:
        launcher, self._launcher = self._launcher or _own_launcher(), None
        try:
            socket.send_fds(launcher, [b"+"], [connection.fileno()])
        except OSError:
            launcher.close()
            raise
        self._launcher = launcher


def start_launcher(requests: socket.socket) -> "subprocess.Popen[bytes]":
    # It gets no password that the environment may hold.
    kept = ("LD_LIBRARY_PATH", "LIBARCHIVE", "PYTHONHOME", "PYTHONDONTWRITEBYTECODE")
    environment = {name: os.environ[name] for name in kept if name in os.environ}
    environment |= {"PYTHONPATH": os.pathsep.join(sys.path), "LC_ALL": "C.UTF-8", "PATH": "/none"}
    # So that glibc gives back the memory of a large picture.
    environment["MALLOC_MMAP_THRESHOLD_"] = "1000000"
    return subprocess.Popen(
        [sys.executable, "-P", "-m", _LAUNCHER],
        stdin=requests.fileno(),
        stdout=subprocess.DEVNULL,
        env=environment,
        start_new_session=True,
    )


def _own_launcher() -> socket.socket:
    ours, theirs = socket.socketpair()
    with theirs:
        threading.Thread(target=start_launcher(theirs).wait, name="launcher", daemon=True).start()
    ours.settimeout(1)
    return ours


def forget_openers(shared_launcher: socket.socket | None = None) -> None:
    """Lets them end. A forked process must not share its parent's, nor keep them alive."""
    global _openers
    _openers.close()
    _openers = _Openers(shared_launcher)


_openers = _Openers()
os.register_at_fork(after_in_child=forget_openers)


def open_files(files: list[Sealed], clock: Clock, seconds: float) -> Iterator[Found]:
    """Never raises for a file: what goes wrong costs only what was not yet read."""
    visit = _Visit(_openers, clock, seconds)
    try:
        visit.wait_for(visit.take_place)
        try:
            visit.open_all(files)
        finally:
            visit.openers.places.release()
    except (OSError, EOFError) as error:
        log.warning("attachments were left unopened: %s", error)
    return iter(visit.found)


class _Visit:
    """The work on one message's files."""

    def __init__(self, openers: _Openers, clock: Clock, seconds: float) -> None:
        self.openers = openers
        self.found: list[Found] = []
        self.seconds_left = seconds
        self._reply_room = _REPLY_BYTES
        self._while_waiting = clock.while_waiting
        # Half of a scan's time stays for the rest of it. With no deadline, nobody is waiting.
        now = time.monotonic()
        left = clock.deadline - now
        self._deadline = now + (60 if left == float("inf") else min(limits.WAIT_SECONDS, left / 2))

    def wait_for(self, attempt: Callable[[float], T]) -> T:
        pause = _FIRST_PAUSE
        while (left := self._deadline - time.monotonic()) > 0:
            with suppress(TimeoutError):
                return attempt(min(pause, left))
            self._while_waiting()
            pause *= 2
        raise TimeoutError("the machine is too busy")

    def take_place(self, seconds: float) -> None:
        if not self.openers.places.acquire(timeout=seconds):
            raise TimeoutError

    def open_all(self, files: list[Sealed]) -> None:
        for number, file in enumerate(files):
            if self.seconds_left < _LEAST_SECONDS or number == limits.FILES:
                self.found += _blame_crowd(files[:number], files[number:])
                return
            # No file gets all that is left, unless it is the last.
            later = files[number + 1 : number + 9]
            share = self.seconds_left / (2 + sum(other.kind == file.kind for other in later))
            most = self.seconds_left * (0.7 if later else 1)
            self._open(file, min(limits.PATIENT_SECONDS, share), most)

    def _open(self, file: Sealed, patient_seconds: float, most: float) -> None:
        digest, blank = b"", self.openers.blank
        if file.kind == "pictures" and file.end - file.start < _LOGO_BYTES:
            digest = hashlib.sha256(file.encoding + file.raw[file.start : file.end]).digest()
            if digest in blank:
                return
        size = min(file.end - file.start, limits.ENCODED_BYTES)
        name = file.name[-limits.NAME_CHARS :].encode(errors="replace").decode()
        request = Request(name, file.media_type, file.encoding, size, patient_seconds, most)
        known = len(self.found)
        try:
            outcome = self._ask(request, file, fresh=False)
        except (ConnectionError, EOFError):  # it left just now, or something else killed it
            outcome = self._ask(request, file, fresh=True)
        if isinstance(outcome, Ended):
            self.seconds_left -= min(most, limits.FILE_SECONDS + size / _DECODED_A_SECOND)
            self.found += _blame(request, outcome.signal)
            return
        self.seconds_left -= outcome.seconds
        if outcome.fault and outcome.fault not in self.openers.faults:
            self.openers.faults.add(outcome.fault)
            log.warning("some attachments cannot be opened: %s", outcome.fault)
        if digest and len(self.found) == known:
            if len(blank) >= _LOGOS:
                blank.clear()
            blank.add(digest)

    def _ask(self, request: Request, file: Sealed, fresh: bool) -> Done | Ended:
        opener = self.openers.take(fresh)
        try:
            self._send(opener, line(request))
            for start in range(file.start, file.start + request.size, _PIECE):
                self._send(opener, file.raw[start : min(start + _PIECE, file.start + request.size)])
                if isinstance(file.raw, mmap):
                    file.raw.madvise(MADV_DONTNEED)
            outcome = self._receive(opener)
        except BaseException:
            opener.close()  # upon which the launcher kills it
            raise
        if isinstance(outcome, Done) and outcome.stays:
            self.openers.give_back(opener)
        else:
            opener.close()
        return outcome

    def _send(self, opener: socket.socket, data: bytes) -> None:
        def attempt(seconds: float) -> int:
            opener.settimeout(seconds)
            return opener.send(data)

        while data:
            data = data[self.wait_for(attempt) :]

    def _receive(self, opener: socket.socket) -> Done | Ended:
        def attempt(seconds: float) -> bytes:
            opener.settimeout(seconds)
            return opener.recv(_PIECE)

        rest = b""
        while piece := self.wait_for(attempt):
            self._reply_room -= len(piece)
            if self._reply_room < 0:
                raise OSError(f"they gave over {_REPLY_BYTES // 10**6} MB of names and text")
            *lines, rest = (rest + piece).split(b"\n")
            for each in lines:
                try:
                    reply = _decode_reply(each)
                except msgspec.DecodeError:  # cut short by the opener's death
                    continue
                if isinstance(reply, Findings):
                    self.found += (*reply.attachments, *reply.hazards, *reply.shown)
                elif isinstance(reply, Done) or reply.signal in (signal.SIGPROF, *_CRASHES):
                    return reply
        raise EOFError("the process that opens them has ended")


def _blame_crowd(opened: list[Sealed], left: list[Sealed]) -> Iterator[Hazard]:
    """Decoys must not keep an archive shut for free. Large files use the time up honestly."""
    is_honest = sum(file.end - file.start for file in opened) > limits.SMALL_BYTES
    shut = [file for file in left if file.kind not in LEAVES]
    if shut and (len(opened) == limits.FILES or not is_honest):
        yield Hazard("bomb", shut[0].name, "comes after more files than can be opened")


def _blame(request: Request, cause: int) -> Iterator[Hazard]:
    if request.size > limits.SMALL_BYTES:
        return
    if cause != signal.SIGPROF:
        yield Hazard("bomb", request.name, "made its reader crash or run out of memory")
    elif request.most_seconds >= limits.FILE_SECONDS:
        why = f"kept its reader busy past the limit of {limits.FILE_SECONDS} s"
        yield Hazard("bomb", request.name, why)
