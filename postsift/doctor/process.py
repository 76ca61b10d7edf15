"""What Linux tells of a running daemon: its user, its settings and its connections."""

import os
import socket
import struct
from pathlib import Path
from typing import NamedTuple

from postsift.sockets import Address

_TCP_ESTABLISHED, _UNIX_CONNECTED = "01", "03"


class Process(NamedTuple):
    pid: int
    uid: int
    gid: int

    @classmethod
    def listening_on(cls, address: Address) -> "Process | None":
        """Only a unix socket tells."""
        if not address.path:
            return None
        try:
            with address.connect(5) as connection:
                peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        except OSError:
            return None
        return cls(*struct.unpack("iII", peer))

    def setting(self, name: str) -> str | None:
        """The value of --NAME or POSTSIFT_NAME that it was started with, if we may see that."""
        arguments = [part for word in self._words("cmdline") for part in word.split("=", 1)]
        if f"--{name}" in arguments[:-1]:
            return arguments[arguments.index(f"--{name}") + 1]
        variables = dict(word.partition("=")[::2] for word in self._words("environ"))
        return variables.get(f"POSTSIFT_{name.upper()}") or None

    def path(self, name: str) -> Path | None:
        given = self.setting(name)
        return Path(os.path.realpath(f"/proc/{self.pid}/cwd"), given) if given else None

    def _words(self, file: str) -> list[str]:
        return _read(f"/proc/{self.pid}/{file}").split("\0")


def connections_to(address: Address) -> set[str]:
    """An id for each open connection from this machine to the address."""
    if address.path:
        rows = (line.split(None, 7) for line in _read("/proc/net/unix").splitlines()[1:])
        return {
            row[6]
            for row in rows
            if row[5] == _UNIX_CONNECTED
            and row[-1].endswith(address.path.name)
            and os.path.realpath(row[-1]) == os.path.realpath(address.path)
        }
    rows = (
        line.split() for line in (_read("/proc/net/tcp") + _read("/proc/net/tcp6")).splitlines()
    )
    port = f":{address.port:04X}"
    return {row[1] for row in rows if row[2].endswith(port) and row[3] == _TCP_ESTABLISHED}


def _read(path: str) -> str:
    try:
        return os.fsdecode(Path(path).read_bytes())
    except OSError:
        return ""
