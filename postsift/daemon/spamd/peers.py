"""Who is at the other end of a spamd connection, as the kernel tells it."""

import os
import pwd
import socket
import struct
import sys
from contextlib import suppress
from pathlib import Path

from postsift.engine.checks.corrections import FeedbackSettings
from postsift.engine.networks import Network, is_loopback, parse_ip
from postsift.engine.origin.lists import best_match
from postsift.engine.settings.policy import Policy

_CREDENTIALS = struct.Struct("iII")


def voter_behind(connection: socket.socket, policy: Policy) -> str | None:
    """The one person that a peer counts as. Empty if it may speak for many, None if not at all."""
    if connection.family == socket.AF_UNIX:
        known = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        uid: int | None = _CREDENTIALS.unpack(known)[1]
    elif is_loopback(ip := parse_ip(connection.getpeername()[0])):
        uid = _owner_of_other_end(connection)
    else:
        return "" if best_match(policy.tell_networks, ip) else None
    if uid is None:
        return "(loopback)"
    name = str(uid)
    with suppress(KeyError):
        name = pwd.getpwuid(uid).pw_name
    # Root and the daemon's own user could write to the database anyway.
    is_trusted = uid in (0, os.geteuid()) or {name, str(uid)} & {
        *policy[FeedbackSettings].mail_users
    }
    return "" if is_trusted else name.lower()


def _owner_of_other_end(connection: socket.socket) -> int | None:
    ends = [
        (parse_ip(end[0]), end[1]) for end in (connection.getpeername(), connection.getsockname())
    ]
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        with suppress(OSError), Path(table).open() as lines:
            for row in (line.split() for line in lines if f":{ends[0][1]:04X} " in line):
                # A socket that its owner has closed has no inode, and passes for root's.
                if [_endpoint(row[1]), _endpoint(row[2])] == ends and row[9] != "0":
                    return int(row[7])
    return None


def _endpoint(text: str) -> tuple[Network | None, int]:
    """The kernel prints an address as words of 32 bits, each in the machine's byte order."""
    words, _, port = text.partition(":")
    packed = b"".join(
        int(words[at : at + 8], 16).to_bytes(4, sys.byteorder) for at in range(0, len(words), 8)
    )
    family = socket.AF_INET if len(packed) == 4 else socket.AF_INET6
    return parse_ip(socket.inet_ntop(family, packed)), int(port, 16)
