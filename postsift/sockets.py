"""The sockets that the daemon listens on."""

import grp
import os
import socket
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from postsift.engine.endpoints import Endpoint
from postsift.engine.errors import PostsiftError

_BACKLOG = 1024


class Sockets(NamedTuple):
    """What the daemon listens on."""

    milter: socket.socket
    spamd: socket.socket | None
    metrics: socket.socket | None


class Address(Endpoint):
    def listen(self, group: str | None = None) -> socket.socket:
        """Non-blocking, because workers that share it race for each connection."""
        try:
            if self.path:
                listener = self._listen_on_path(self.path, group)
            else:
                family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
                listener = socket.create_server((self.host, self.port), family=family)
                # Accepted sockets inherit this; without it each message stalls for 40 ms.
                listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        except OSError as error:
            raise PostsiftError(f"cannot listen on {self}: {error.strerror or error}") from error
        listener.listen(_BACKLOG)
        listener.setblocking(False)
        return listener

    def _listen_on_path(self, path: Path, group: str | None) -> socket.socket:
        try:
            group_id = grp.getgrnam(group or "postfix").gr_gid
        except KeyError as error:
            if group:
                raise PostsiftError(f"there is no group {group!r}") from error
            group_id = -1
        if path.is_socket():
            with suppress(ConnectionRefusedError), self.connect(1):
                raise PostsiftError(f"cannot listen on {self}: another daemon is using it")
            path.unlink()
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(str(path))
        path.chmod(0o660)
        if group or os.geteuid() == 0:
            os.chown(path, -1, group_id)
        return listener
