"""Loads the readers once, and forks an opener for each connection that its parent sends.

A killed opener is thus replaced in a millisecond. The launcher kills an opener whose scan hangs up,
and ends with all of them when its parent does, or when it has had none for a while.
"""

import gc
import os
import select
import signal
import socket
from contextlib import suppress

from postsift.engine.mail.attachments import limits, opener
from postsift.engine.mail.attachments.protocol import Ended, line


class Launcher:
    def __init__(self, parent: socket.socket) -> None:
        self._parent = parent
        self._openers: dict[int, socket.socket] = {}
        self._wakeup, self._alarm = socket.socketpair()
        self._alarm.setblocking(False)
        signal.set_wakeup_fd(self._alarm.fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda number, frame: None)

    def run(self) -> None:
        while True:
            waiting = select.poll()
            for source in (self._parent, self._wakeup):
                waiting.register(source, select.POLLIN)
            for connection in self._openers.values():
                waiting.register(connection, select.POLLHUP)
            patience = None if self._openers else limits.LAUNCHER_IDLE_SECONDS * 1000
            ready = dict(waiting.poll(patience))
            if not ready:
                return
            for pid, connection in list(self._openers.items()):
                if connection.fileno() in ready:
                    os.kill(pid, signal.SIGKILL)
                    self._openers.pop(pid).close()
            if self._wakeup.fileno() in ready:
                self._wakeup.recv(4096)
                self._reap()
            if self._parent.fileno() in ready:
                if not (descriptors := socket.recv_fds(self._parent, 1, 1)[1]):
                    return
                self._fork(socket.socket(fileno=descriptors[0]))

    def kill_all(self) -> None:
        for pid in self._openers:
            os.kill(pid, signal.SIGKILL)
        with suppress(ChildProcessError):
            while True:
                os.wait()

    def _fork(self, connection: socket.socket) -> None:
        try:
            pid = os.fork()
        except OSError:
            connection.close()
            return
        if pid:
            self._openers[pid] = connection
            return
        try:
            signal.set_wakeup_fd(-1)
            for other in (self._parent, self._wakeup, self._alarm, *self._openers.values()):
                other.close()
            opener.serve(connection)
        finally:
            os._exit(0)

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if connection := self._openers.pop(ended[0], None):
                    cause = max(-os.waitstatus_to_exitcode(ended[1]), 0)
                    with connection, suppress(OSError):
                        connection.send(b"\n" + line(Ended(cause)), socket.MSG_DONTWAIT)


def main() -> None:
    # libmilter's threads block signals, and a process inherits that.
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    gc.disable()
    opener.load_readers()
    gc.freeze()
    gc.enable()
    # From here on, only libraries would write, and they would quote strangers' files.
    os.dup2(1, 2)
    launcher = Launcher(socket.socket(fileno=0))
    try:
        launcher.run()
    finally:
        launcher.kill_all()
    os._exit(0)


if __name__ == "__main__":
    main()
