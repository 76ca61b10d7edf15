"""The daemon's log on standard error. A reader that stalls or a full disk never holds up mail."""

import json
import logging
import os
import re
import threading
import time
from collections import deque
from contextlib import suppress

_WAITING_LINES = 20_000
_BATCH_SECONDS = 0.1
# Writes up to this size reach a pipe whole, so that workers' lines do not mix.
_PIPE_BUF = 4096
_LONGEST_VALUE = 500
_PLAIN = re.compile(r"[\w@.,:+/=-]+", re.ASCII)


class Journal(logging.Handler):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json
        self._lines: deque[bytes] = deque(maxlen=_WAITING_LINES)
        self._is_in_background = False
        self._has_lines = threading.Event()

    def write_in_background(self) -> None:
        """For workers only: the supervisor must have no threads when it forks."""
        self._is_in_background = True
        threading.Thread(target=self._keep_writing, daemon=True).start()

    def record(self, **fields: str | float) -> None:
        if self._as_json:
            line = json.dumps(fields)
        else:
            line = " ".join([f"{name}={_quoted(value)}" for name, value in fields.items()])
        self._add(line)

    def emit(self, record: logging.LogRecord) -> None:
        level, message = record.levelname.lower(), self.format(record)
        if self._as_json:
            self._add(json.dumps({"level": level, "message": message}))
        else:
            self._add(f"{level}: {message.encode('unicode_escape').decode()}")

    def flush(self) -> None:
        while self._lines:
            batch = b""
            with suppress(IndexError):
                while not batch or len(batch) + len(self._lines[0]) <= _PIPE_BUF:
                    batch += self._lines.popleft()
            with suppress(OSError):
                os.write(2, batch)

    def drain(self) -> None:
        deadline = time.monotonic() + 1
        while self._lines and time.monotonic() < deadline:
            time.sleep(_BATCH_SECONDS)

    def _add(self, line: str) -> None:
        self._lines.append(f"{line}\n".encode())
        if not self._is_in_background:
            self.flush()
        elif not self._has_lines.is_set():
            self._has_lines.set()

    def _keep_writing(self) -> None:
        while self._has_lines.wait():
            time.sleep(_BATCH_SECONDS)
            self._has_lines.clear()
            self.flush()


def _quoted(value: str | float) -> str:
    text = str(value)[:_LONGEST_VALUE]
    return text if _PLAIN.fullmatch(text) else json.dumps(text)
