"""Which name servers there are, and how one question is put to them."""

import asyncio
import re
import socket
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import dns.asyncquery
import dns.exception
import dns.inet
import dns.message
import dns.rcode
from dns.message import Message

from postsift.engine.files import stamp

RESOLV_CONF = Path("/etc/resolv.conf")
_NAMESERVER = re.compile(r"^nameserver[ \t]+([^\s#;]+)", re.MULTILINE)
_MAXNS = 3
_PORT = 53
_SOCKETS = 400
# Shares of the timeout, after which the next server is asked, and the same one again.
_NEXT_AFTER = 0.2
_AGAIN_AFTER = (0.3, 0.6)

Address = tuple[str, int]


def system_servers() -> list[Address]:
    """As in resolv.conf(5): the first three, or with none the local machine."""
    text = ""
    with suppress(OSError):
        text = RESOLV_CONF.read_text("utf-8-sig", "replace")
    hosts = [host for host in _NAMESERVER.findall(text) if dns.inet.is_address(host)]
    return [(host, _PORT) for host in hosts[:_MAXNS] or ["127.0.0.1"]]


class Nameservers:
    """Asked in their order. A slow one is still listened to while the next is asked."""

    def __init__(self, named: Sequence[Address], timeout: float) -> None:
        self._named = named
        self._timeout = timeout
        self._servers: list[_Server] = []
        self._file_version: object = None
        # The event loop does not keep its tasks alive.
        self._attempts: set[asyncio.Task[Message | None]] = set()

    async def ask(self, query: Message) -> Message | None:
        """The first answer that settles the question, or None."""
        clock = asyncio.get_running_loop().time
        deadline = clock() + self._timeout
        unasked = list(self._current())
        waiting: set[asyncio.Task[Message | None]] = set()
        while unasked or waiting:
            patience = None
            if unasked:
                server = unasked.pop(0)
                if unasked:
                    silence = clock() - (server.silent_since or clock())
                    patience = max(self._timeout * _NEXT_AFTER - silence, 0)
                attempt = asyncio.create_task(server.ask(query, deadline, self._timeout))
                attempt.add_done_callback(self._attempts.discard)
                self._attempts.add(attempt)
                waiting.add(attempt)
            done, waiting = await asyncio.wait(
                waiting, timeout=patience, return_when=asyncio.FIRST_COMPLETED
            )
            for attempt in done:
                if response := attempt.result():
                    return response
        return None

    def _current(self) -> list["_Server"]:
        version = None if self._named else stamp(RESOLV_CONF)
        if not self._servers or version != self._file_version:
            self._file_version = version
            addresses = self._named or system_servers()
            self._servers = [_Server(each, _SOCKETS // len(addresses) or 1) for each in addresses]
        return self._servers


class _Server:
    def __init__(self, address: Address, sockets: int) -> None:
        self._address = address
        self._sockets = asyncio.Semaphore(sockets)
        # When it was first asked something after its last reply.
        self.silent_since: float | None = None

    async def ask(self, query: Message, deadline: float, timeout: float) -> Message | None:
        self.silent_since = self.silent_since or asyncio.get_running_loop().time()
        try:
            async with asyncio.timeout_at(deadline), self._sockets:
                try:
                    response = await self._by_udp(query, timeout)
                except dns.message.Truncated:
                    host, port = self._address
                    response = await dns.asyncquery.tcp(query, host, port=port)
        except (dns.exception.DNSException, OSError, EOFError):
            return None
        return response if response.rcode() in (dns.rcode.NOERROR, dns.rcode.NXDOMAIN) else None

    async def _by_udp(self, query: Message, timeout: float) -> Message:
        """dnspython's own closes its socket before it tries again, and so loses a late answer."""
        loop, wire = asyncio.get_running_loop(), query.to_wire()
        family = dns.inet.af_for_address(self._address[0])
        with socket.socket(family, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as channel:
            channel.connect(dns.inet.low_level_address_tuple(self._address, family))
            channel.send(wire)
            repeats = [loop.call_later(timeout * t, _repeat, channel, wire) for t in _AGAIN_AFTER]
            try:
                while True:
                    reply = await loop.sock_recv(channel, 65535)
                    if reply[:2] == wire[:2]:
                        self.silent_since = None
                        response = dns.message.from_wire(reply, raise_on_truncation=True)
                        if query.is_response(response):
                            return response
            finally:
                for repeat in repeats:
                    repeat.cancel()


def _repeat(channel: socket.socket, wire: bytes) -> None:
    with suppress(OSError):
        channel.send(wire)
