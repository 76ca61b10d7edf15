"""DNS look-ups that run side by side, share a cache, and end at a deadline."""

import asyncio
import os
import threading
import time
from concurrent.futures import Future, wait
from functools import cache, lru_cache
from typing import Any, NamedTuple

import dns.exception
import dns.message
import dns.name
import dns.rcode

from postsift.engine.clock import UNLIMITED, Clock
from postsift.engine.endpoints import split_host_port
from postsift.engine.origin.faults import DnsFailure, dns_counts, log_fault
from postsift.engine.origin.nameservers import Nameservers

__all__ = ["DnsFailure", "Lookups", "Resolver", "resolver_for"]

_CACHED = 20_000
_LONGEST_TTL = 3600
# For an empty answer that does not say how long it holds.
_EMPTY_TTL = 60
# Long enough that a dead server delays one message of a burst and not each of them.
_FAILURE_TTL = 2
_FIRST_PAUSE = 0.01


class Answer(NamedTuple):
    # None after a failure.
    records: list[Any] | None
    expires: float
    name_exists: bool = True


class Resolver:
    def __init__(self, servers: tuple[str, ...], timeout: float) -> None:
        self.timeout = timeout
        self._servers = Nameservers([split_host_port(server, 53) for server in servers], timeout)
        self._answers: dict[tuple[str, str], Answer | Future[Answer]] = {}
        self._lock = threading.Lock()

    def start(self, name: str, kind: str) -> Answer | Future[Answer]:
        key = (name.lower().rstrip("."), kind)
        with self._lock:
            known = self._answers.get(key)
            if known is None or (isinstance(known, Answer) and known.expires < time.monotonic()):
                self._answers.pop(key, None)
                if len(self._answers) >= _CACHED:
                    del self._answers[next(iter(self._answers))]
                known = asyncio.run_coroutine_threadsafe(self._find(*key), _loop(os.getpid()))
                self._answers[key] = known
        return known

    async def _find(self, name: str, kind: str) -> Answer:
        answer = None
        try:
            answer = await self._ask(name, kind)
        except dns.exception.DNSException:  # such as a loop of aliases
            pass
        except Exception as error:
            log_fault("DNS", f"a {kind} record", error)
        dns_counts[0] += 1
        dns_counts[1] += answer is None
        answer = answer or Answer(None, time.monotonic() + _FAILURE_TTL)
        with self._lock:
            if (name, kind) in self._answers:
                self._answers[name, kind] = answer
        return answer

    async def _ask(self, name: str, kind: str) -> Answer | None:
        try:
            # A backslash in a sender's name is no zone-file escape.
            parsed = dns.name.from_text(name.replace("\\", "\\\\"))
        except (dns.exception.DNSException, UnicodeError):
            return Answer([], time.monotonic() + _EMPTY_TTL, False)
        query = dns.message.make_query(parsed, kind, use_edns=0, payload=1232)
        response = await self._servers.ask(query)
        if not isinstance(response, dns.message.QueryMessage):
            return None
        chain = response.resolve_chaining()
        longest = _LONGEST_TTL if chain.answer or response.authority else _EMPTY_TTL
        return Answer(
            [_plain(record, kind) for record in chain.answer or ()],
            time.monotonic() + min(chain.minimum_ttl, longest),
            response.rcode() != dns.rcode.NXDOMAIN or bool(chain.cnames),
        )


class Lookups:
    """One message's view of the resolver: everything that it asks ends at one deadline."""

    def __init__(self, resolver: Resolver, clock: Clock = UNLIMITED) -> None:
        self._clock = clock
        self._resolver = resolver
        self._deadline = time.monotonic() + resolver.timeout
        self._started: dict[tuple[str, str], Answer | Future[Answer]] = {}

    def start(self, name: str, kind: str) -> bool:
        """Whether the answer came from the cache."""
        if (name, kind) not in self._started:
            self._started[name, kind] = self._resolver.start(name, kind)
        return isinstance(self._started[name, kind], Answer)

    def get(self, name: str, kind: str) -> list[Any]:
        """TXT records come as bytes, MX as (preference, host), all others as text."""
        return self._answer(name, kind).records or []

    def exists(self, name: str) -> bool:
        """Any type would tell; SPF has often asked for this one already."""
        return self._answer(name, "TXT").name_exists

    def _answer(self, name: str, kind: str) -> Answer:
        self.start(name, kind)
        answer = self._started[name, kind]
        if not isinstance(answer, Answer):
            pause = _FIRST_PAUSE
            while not answer.done():
                if (left := self._deadline - time.monotonic()) <= 0:
                    raise DnsFailure
                self._clock.while_waiting()
                wait([answer], min(pause, left))
                pause *= 2
            answer = answer.result()
        if answer.records is None:
            raise DnsFailure
        return answer


@lru_cache(maxsize=4)
def resolver_for(servers: tuple[str, ...], timeout: float) -> Resolver:
    """A policy reload keeps the cache unless it changes these settings."""
    return Resolver(servers, timeout)


@cache
def _loop(process: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="dns", daemon=True).start()
    return loop


def _plain(record: Any, kind: str) -> Any:
    if kind == "TXT":
        return b"".join(record.strings)
    if kind == "MX":
        return record.preference, record.exchange.to_text(omit_final_dot=True)
    return record.target.to_text(omit_final_dot=True) if kind == "PTR" else record.address
