"""The process that runs the readers, under caps that the kernel keeps."""

import resource
import signal
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import msgspec

from postsift.engine.mail.attachments import limits
from postsift.engine.mail.attachments.formats import Patience, Read
from postsift.engine.mail.attachments.found import Attachment, File, Hazard, Shown
from postsift.engine.mail.attachments.hazards import hazard_of
from postsift.engine.mail.attachments.kinds import KINDS, LEAVES, kinds_of
from postsift.engine.mail.attachments.protocol import Done, Findings, Request, line
from postsift.engine.mail.limits import LINKS
from postsift.engine.mail.transfer import undo_transfer_encoding

# An opener that has grown by this much ends, which gives the memory back.
_MOST_GROWTH_KB = 25_000
_readers: dict[str, Callable[[File, Patience], Iterator[Read]]] = {}
_faults: dict[str, str] = {}


def load_readers() -> None:
    for kind in KINDS:
        try:
            _readers[kind] = import_module(f"{__package__}.formats.{kind}").read
        except Exception as error:
            _faults[kind] = f"{type(error).__name__}: {error}"


def serve(connection: socket.socket) -> None:
    pages, resident, *_ = map(int, Path("/proc/self/statm").read_text().split())
    _cap(resource.RLIMIT_AS, pages * resource.getpagesize() + limits.MEMORY)
    for each in (resource.RLIMIT_CORE, resource.RLIMIT_FSIZE, resource.RLIMIT_NPROC):
        _cap(each, 0)
    most_kb = resident * resource.getpagesize() // 1024 + _MOST_GROWTH_KB
    incoming = connection.makefile("rb")
    while True:
        signal.alarm(int(limits.IDLE_SECONDS))
        if not (asked := incoming.readline()):
            return
        signal.alarm(int(limits.STALLED_SECONDS))
        request = msgspec.json.decode(asked, type=Request)
        started = time.process_time()
        data = incoming.read(request.size)
        # Decoding takes its time from the message, and not from the file's readers.
        signal.setitimer(signal.ITIMER_PROF, request.most_seconds)
        with suppress(MemoryError):
            data = undo_transfer_encoding(data, request.encoding)
        left = max(started + request.most_seconds - time.process_time(), 0.001)
        signal.setitimer(signal.ITIMER_PROF, min(left, limits.FILE_SECONDS))
        walk = Walk(
            Patience(request.patient_seconds), lambda found: connection.sendall(line(found))
        )
        walk.look(File(request.name, request.media_type, data))
        walk.flush()
        del data
        signal.setitimer(signal.ITIMER_PROF, 0)
        stays = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < most_kb
        connection.sendall(line(Done(time.process_time() - started, stays, walk.fault)))
        if not stays:
            return


def _cap(what: int, most: int) -> None:
    allowed = resource.getrlimit(what)[1]
    most = most if allowed == resource.RLIM_INFINITY else min(most, allowed)
    resource.setrlimit(what, (most, most))


class Walk:
    """Goes through one attachment and all that it holds."""

    def __init__(self, patience: Patience, send: Callable[[Findings], None]) -> None:
        self.fault = ""
        self._patience = patience
        self._send = send
        self._found = Findings()
        self._names_left = limits.NAMES
        self._hazards_left: dict[str, int] = {}
        self._links_left = LINKS
        self._chars_left = limits.TEXT_CHARS

    def look(self, file: File, depth: int = 0) -> None:
        if hazard := hazard_of(file):
            self._note(hazard)
        for kind in kinds_of(file) if file.data else ():
            if kind in LEAVES and (file.in_project or (depth and self._patience.is_over)):
                continue
            if kind not in _readers:
                self.fault = _faults[kind]
            elif depth < limits.DEPTH + 2 * (kind in LEAVES):
                self._open(file, kind, depth)
            elif kind not in LEAVES:
                why = f"lies inside {limits.DEPTH} other containers, and is not opened"
                self._note(Hazard("bomb", file.name, why))

    def flush(self) -> None:
        if self._found.attachments or self._found.hazards or self._found.shown:
            self._send(self._found)
            self._found = Findings()

    def _open(self, file: File, kind: str, depth: int) -> None:
        self.flush()
        try:
            for found in _readers[kind](file, self._patience):
                if isinstance(found, File):
                    self.look(
                        found._replace(in_project=True) if file.in_project else found, depth + 1
                    )
                elif found is None:
                    self.flush()
                else:
                    self._note(found)
        except MemoryError:
            if len(file.data) <= limits.SMALL_BYTES:
                why = f"needs more memory than the limit of {limits.MEMORY // 10**6} MB"
                self._note(Hazard("bomb", file.name, why))
        except Exception:
            return  # a damaged file is read as far as it goes

    def _note(self, found: Attachment | Hazard | Shown) -> None:
        if isinstance(found, Shown):
            text = _tidy(found.text[: self._chars_left]).strip()
            links = [
                link._replace(target=_tidy(link.target), shown=_tidy(link.shown))
                for link in found.links[: self._links_left]
            ]
            self._chars_left -= len(text)
            self._links_left -= len(links)
            self._found.shown += [Shown(text, links)] if text or links else []
            return
        name = _tidy(found.name[-limits.NAME_CHARS :])
        if isinstance(found, Hazard):
            if left := self._hazards_left.get(found.danger, limits.HAZARDS_OF_A_KIND):
                self._hazards_left[found.danger] = left - 1
                self._found.hazards.append(found._replace(name=name))
                self.flush()
        elif self._names_left:
            self._names_left -= 1
            self._found.attachments.append(Attachment(name, _tidy(found.media_type[:200])))


def _tidy(text: str) -> str:
    """JSON has no place for half a surrogate pair, and a database none for NUL."""
    return text.encode(errors="replace").decode().replace("\0", "")
