"""Collects a message as the MTA sends it. A large one goes to a file, to bound memory."""

import logging
import mmap
import tempfile
from typing import IO

from postsift.engine.mail.headers import Raw

_IN_MEMORY = 2_000_000
log = logging.getLogger(__name__)


class MessageBuffer:
    __slots__ = ("_file", "_pieces", "_room", "_start")

    def __init__(self) -> None:
        self._pieces: list[bytes] = []
        self._room = _IN_MEMORY
        self._file: IO[bytes] | None = None
        # Kept, so that a full disk still leaves something to judge.
        self._start = b""

    def add(self, piece: bytes) -> None:
        self._pieces.append(piece)
        self._room -= len(piece)
        if self._room < 0:
            self._spill()

    def message(self) -> Raw:
        if not self._start:
            return b"".join(self._pieces)
        self._spill()
        if self._file is None:
            return self._start
        return mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)

    @property
    def is_cut_short(self) -> bool:
        """Whether `message` gave only the start, because the disk took no more."""
        return bool(self._start) and self._file is None

    def close(self) -> None:
        if self._file:
            self._file.close()
            self._file = None

    def _spill(self) -> None:
        data = b"".join(self._pieces)
        self._pieces.clear()
        self._room = _IN_MEMORY
        try:
            if not self._start:
                self._start = data
                self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            while self._file and data:
                data = data[self._file.write(data) :]
        except OSError as error:
            log.warning("only the start of a large message is judged: %s", error)
            self.close()
