"""Gives each spamd connection a thread. Silent clients make room when there is none."""

import io
import logging
import math
import socket
import threading
import time
from contextlib import suppress
from select import poll
from typing import Any

from postsift.daemon.service import Service
from postsift.daemon.spamd.answers import answer
from postsift.daemon.spamd.request import BadRequest

_CLIENTS = 200
_SILENT_SECONDS = 30
# While all places are taken, a client that has been silent for this long loses its own.
_CROWDED_SECONDS = 0.5
_POLL_MILLISECONDS = 250
_LINGER_SECONDS = 1
log = logging.getLogger(__name__)


class _Client(io.RawIOBase):
    """A connection that knows since when it has been waiting for the other end."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.silent_since = math.inf

    def readable(self) -> bool:
        return True

    def readinto(self, space: Any) -> int:
        self.silent_since = time.monotonic()
        count = self.connection.recv_into(space)
        if self.silent_since == -math.inf:  # the end of the stream is not the end of the message
            raise TimeoutError
        self.silent_since = math.inf
        return count

    def drop(self) -> None:
        self.silent_since = -math.inf
        with suppress(OSError):
            self.connection.shutdown(socket.SHUT_RDWR)


class Spamd:
    def __init__(self, listener: socket.socket, service: Service) -> None:
        self.is_accepting = True
        self._listener = listener
        self._service = service
        self._clients: set[_Client] = set()
        self._places = threading.Semaphore(_CLIENTS)
        threading.Thread(target=self._accept, name="spamd", daemon=True).start()

    def _accept(self) -> None:
        waiting = poll()
        waiting.register(self._listener)
        while self.is_accepting:
            if not (waiting.poll(_POLL_MILLISECONDS) and self._find_place()):
                continue
            try:
                client = _Client(self._listener.accept()[0])
            except OSError:  # another worker was quicker
                self._places.release()
                continue
            self._clients.add(client)
            self._service.in_flight.add(client)
            threading.Thread(target=self._serve, args=(client,), daemon=True).start()
        self._listener.close()

    def _find_place(self) -> bool:
        if self._places.acquire(blocking=False):
            return True
        idlest = min(self._clients.copy(), key=lambda each: each.silent_since, default=None)
        if idlest and idlest.silent_since < time.monotonic() - _CROWDED_SECONDS:
            idlest.drop()
        return self._places.acquire(timeout=0.05)

    def _serve(self, client: _Client) -> None:
        try:
            with suppress(OSError), client.connection as connection:
                connection.settimeout(_SILENT_SECONDS)
                request = io.BufferedReader(client)
                try:
                    reply = answer(request, connection, self._service)
                except BadRequest as refusal:
                    reply = refusal.reply
                connection.sendall(reply)
                # Closing with bytes unread would reset the connection, and lose the reply.
                connection.shutdown(socket.SHUT_WR)
                connection.settimeout(_LINGER_SECONDS)
                until = time.monotonic() + _LINGER_SECONDS
                while request.read1() and time.monotonic() < until:
                    continue
        except Exception:
            log.exception("a spamd request failed")
        finally:
            self._service.in_flight.discard(client)
            self._clients.discard(client)
            self._places.release()
