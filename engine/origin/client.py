"""Finds the real client behind the site's trusted relays."""

import re
from typing import NamedTuple

from postsift.engine.mail.message import Head
from postsift.engine.networks import Network, parse_ip
from postsift.engine.origin.lists import EntryList, best_match
from postsift.engine.verdict import Envelope

_FROM_CLAUSE = re.compile(r"\s*from\s+(\S+)(.*?)\sby\s", re.IGNORECASE | re.DOTALL)
# The client chooses its HELO and ident, and may make them look like any address.
_CLAIMED = re.compile(r"\([HE]{2}LO ([^\s)]*)\)|(?<=[\s(])helo=([^\s)]*)|\sident=\S*|[^\s(]*@")
_ADDRESS = re.compile(r"[\[(]((?:ipv6:)?[0-9a-f:.]{3,45})[\])]", re.IGNORECASE)
_HOPS = 10


class Client(NamedTuple):
    ip: Network | None
    helo: str
    is_relayed: bool = False


def find_client(envelope: Envelope, head: Head, relays: tuple[EntryList, ...]) -> Client:
    client = Client(parse_ip(envelope.client_ip), envelope.helo)
    if not relays:
        return client
    received = iter(head.by_name.get(b"received", [])[:_HOPS])
    while best_match(relays, client.ip):
        client = _recorded_client(next(received, b"")[:2000].decode("latin-1"))
    return client


def _recorded_client(received: str) -> Client:
    """Postfix and Sendmail write `from HELO (NAME [IP])`, Exim `from NAME ([IP] helo=HELO)`."""
    clause = _FROM_CLAUSE.match(received)
    if not clause:
        return Client(None, "", True)
    first, rest = clause.groups()
    helo = next(filter(None, map("".join, _CLAIMED.findall(rest))), first)
    recorded = _CLAIMED.sub("", rest)
    address = _ADDRESS.search(recorded) or (None if "[" in recorded else _ADDRESS.match(first))
    return Client(parse_ip(address[1]) if address else None, helo, True)
