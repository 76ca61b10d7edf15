"""Socket addresses as people write them."""

import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Self


def split_host_port(text: str, default_port: int | None = None) -> tuple[str, int]:
    """An IPv6 host needs brackets if a port follows."""
    host, colon, port = text.rpartition(":")
    if not colon or (":" in host and not host.endswith("]")) or text.endswith("]"):
        host, port = text, str(default_port)
    if not (host and port.isdecimal() and int(port) < 65536):
        raise ValueError("the form is HOST:PORT, with a port up to 65535")
    return host.strip("[]"), int(port)


@dataclass(frozen=True)
class Endpoint:
    """A unix socket, or a host and a port."""

    path: Path | None = None
    host: str = ""
    port: int = 0

    @classmethod
    def parse(cls, text: str) -> Self:
        kind, _, rest = text.partition(":")
        if kind in ("unix", "local") and rest:
            return cls(Path(rest).absolute())
        try:
            return cls(None, *split_host_port(rest if kind in ("inet", "inet6") else text))
        except ValueError as error:
            raise ValueError(f"{text!r} is neither unix:PATH nor inet:HOST:PORT") from error

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"unix:{self.path}" if self.path else f"inet:{host}:{self.port}"

    def connect(self, timeout: float) -> socket.socket:
        if not self.path:
            connection = socket.create_connection((self.host, self.port), timeout)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return connection
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.settimeout(timeout)
            connection.connect(str(self.path))
        except OSError:
            connection.close()
            raise
        return connection
