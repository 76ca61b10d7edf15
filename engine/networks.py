"""IP addresses and networks as integers, which a million of them need."""

import socket
from functools import lru_cache
from typing import NamedTuple

_V4_MAPPED = 0xFFFF << 32


class Network(NamedTuple):
    """IPv4 is held in its v4-mapped IPv6 form, so both spellings of a client are the same."""

    address: int
    prefix: int = 128

    def __str__(self) -> str:
        packed = self.address.to_bytes(16)
        if self.is_v4:
            text, prefix = socket.inet_ntop(socket.AF_INET, packed[12:]), self.prefix - 96
        else:
            text, prefix = socket.inet_ntop(socket.AF_INET6, packed), self.prefix
        return text if self.prefix == 128 else f"{text}/{prefix}"

    @property
    def is_v4(self) -> bool:
        return self.address >> 32 == 0xFFFF

    def widened(self, prefix: int) -> "Network":
        return Network(self.address >> (128 - prefix) << (128 - prefix), prefix)


def parse_ip(text: str) -> Network | None:
    text = text.strip("[]").lower().removeprefix("ipv6:").partition("%")[0]
    try:
        if ":" in text:
            return Network(int.from_bytes(socket.inet_pton(socket.AF_INET6, text)))
        return Network(_V4_MAPPED | int.from_bytes(socket.inet_pton(socket.AF_INET, text)))
    except (OSError, ValueError):
        return None


def parse_network(text: str) -> Network | None:
    """None if the text is no IP address at all; ValueError if only its prefix is wrong."""
    address, slash, length = text.partition("/")
    ip = parse_ip(address)
    if ip is None or not slash:
        return ip
    most = 128 if ":" in address else 32
    length = length.rstrip("]")
    if not length.isdecimal() or int(length) > most:
        raise ValueError(f"the prefix length must be 0 to {most}")
    network = ip.widened(int(length) + 128 - most)
    if network.address != ip.address:
        raise ValueError(f"bits are set beyond the prefix; the network is {network}")
    return network


# Not `ipaddress.is_private`, which also covers the documentation ranges.
_PRIVATE = [
    network
    for text in (
        "127.0.0.0/8 10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 169.254.0.0/16 100.64.0.0/10 ::1 "
        "fc00::/7 fe80::/10"
    ).split()
    if (network := parse_network(text))
]


def is_loopback(ip: Network | None) -> bool:
    return ip is not None and (ip.address == 1 or (ip.is_v4 and ip.address >> 24 & 255 == 127))


@lru_cache(maxsize=256)
def is_public(ip: Network | None) -> bool:
    return ip is not None and all((ip.address ^ n.address) >> (128 - n.prefix) for n in _PRIVATE)
