"""Makes libmilter serve a socket that the supervisor owns.

libmilter insists on opening its own socket, and deletes it when it stops. So it is given a
throwaway one, and the shared socket is put on that descriptor with dup2. To stop accepting, the
throwaway is put back.

libmilter does not say which descriptor it got. It is found as the one listening socket that is new
after `opensocket`, and the worker refuses to start if there is not exactly one: dup2 onto a wrong
descriptor would close a file that is in use.
"""

import itertools
import os
import signal
import socket
import threading
from contextlib import chdir, suppress
from pathlib import Path

import milter

from postsift.milter.client import MilterClient, packet

_WAKERS = 4
_NO_MACROS = packet(b"D", b"C")


class SharedListener:
    def __init__(self, shared: socket.socket) -> None:
        self._shared = shared
        self._descriptor, self._throwaway, wakers = _open_throwaway(shared)
        self._thread = threading.Thread(target=milter.main, name="libmilter", daemon=True)
        self._thread.start()
        for waker in wakers:
            MilterClient(waker)
            waker.setblocking(False)
        self._wakers = itertools.cycle(wakers)
        signal.signal(signal.SIGUSR2, lambda number, frame: None)
        self._serve(shared)

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive()

    @property
    def connections(self) -> int:
        opened, closed = milter.getdiag()
        return opened - closed - _WAKERS

    def stop_accepting(self) -> None:
        self._serve(self._throwaway)
        self._shared.close()

    def wake_pool(self) -> None:
        """Gets a waiting connection a thread.

        On a burst libmilter's pool counts one idle thread several times, and connections then wait
        behind a slow scan. A packet on a connection of our own makes it start another thread.
        """
        with suppress(OSError):
            next(self._wakers).send(_NO_MACROS)

    def _serve(self, listener: socket.socket) -> None:
        os.dup2(listener.fileno(), self._descriptor)
        # Its poll still waits on the socket that was there before.
        signal.pthread_kill(self._thread.ident or 0, signal.SIGUSR2)


def _open_throwaway(shared: socket.socket) -> tuple[int, socket.socket, list[socket.socket]]:
    is_unix = shared.family == socket.AF_UNIX
    name = f".worker-{os.getpid()}"
    tcp = "inet6:0@::1" if shared.family == socket.AF_INET6 else "inet:0@127.0.0.1"
    # Beside the real socket, where the daemon is sure to be allowed to write.
    with chdir(Path(shared.getsockname()).parent if is_unix else "/"):
        before = _listening_descriptors()
        milter.setconn(f"unix:{name}" if is_unix else tcp)
        milter.opensocket(True)
        if len(opened := _listening_descriptors() - before) != 1:
            raise RuntimeError(f"libmilter opened {len(opened)} listening sockets, and not one")
        (descriptor,) = opened
        throwaway = socket.socket(fileno=os.dup(descriptor))
        throwaway.setblocking(False)
        wakers = [socket.socket(shared.family) for _ in range(_WAKERS)]
        for waker in wakers:
            waker.connect(throwaway.getsockname())
        if is_unix:
            os.unlink(name)
    return descriptor, throwaway, wakers


def _listening_descriptors() -> set[int]:
    """Looks without making copies, since closing one would drop SQLite's locks on a file."""
    found = set()
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with suppress(OSError):  # it is no socket, or has been closed since
            borrowed = socket.socket(fileno=descriptor)
            try:
                if borrowed.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
                    found.add(descriptor)
            finally:
                borrowed.detach()
    return found
