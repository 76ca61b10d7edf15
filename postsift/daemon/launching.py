"""One launcher of attachment openers for all workers, which runs only when there is need."""

import fcntl
import logging
import os
import select
import socket
import subprocess
import time

from postsift.engine.mail.attachments.sandbox import forget_openers, start_launcher

_BETWEEN_STARTS = 1.0
log = logging.getLogger(__name__)


class SharedLauncher:
    """A request waits in the socket until a launcher takes it, and sends this process SIGIO."""

    def __init__(self) -> None:
        self._for_workers, self._requests = socket.socketpair()
        self._for_workers.settimeout(1)
        fcntl.fcntl(self._requests, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(self._requests, fcntl.F_SETFL, os.O_ASYNC)
        self._process: subprocess.Popen[bytes] | None = None
        self._earliest_start = 0.0

    def start_if_asked(self) -> None:
        is_running = self._process and self._process.poll() is None
        if is_running or time.monotonic() < self._earliest_start:
            return
        if select.select([self._requests], [], [], 0)[0]:
            self._earliest_start = time.monotonic() + _BETWEEN_STARTS
            try:
                self._process = start_launcher(self._requests)
            except OSError as error:
                log.error("cannot start the process that opens attachments: %s", error)

    def use_in_worker(self) -> None:
        self._requests.close()
        forget_openers(self._for_workers)

    def close(self) -> None:
        """The launcher ends once the workers have gone too."""
        self._for_workers.close()
        self._requests.close()
