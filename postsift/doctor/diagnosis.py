"""The checks behind `postsift doctor`."""

import os
import pwd
import stat
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from postsift.doctor.mta import Wiring
from postsift.engine.origin.blocklists import Blocklists
from postsift.engine.origin.resolver import DnsFailure, Lookups, resolver_for
from postsift.engine.policy.policy import Policy
from postsift.engine.policy.rules import GTUBE
from postsift.milter.client import MilterClient
from postsift.sockets import Address

_OLD_QUARANTINE_DAYS = 3
_RELEASE = {
    "Postfix": "list it with `postqueue -p`, and release a message with `postsuper -H ID`",
    "Sendmail": "list it with `mailq -qQ`, and release a message with `sendmail -qQ -qIID -Q`",
}


class Finding(NamedTuple):
    level: Literal["ok", "warning", "problem"]
    text: str
    remedy: str = ""


def check_daemon(address: Address, policy: Policy) -> Finding:
    message = f"From: doctor@postsift.invalid\nSubject: postsift doctor\n\n{GTUBE}\n".encode()
    try:
        with MilterClient(address.connect(policy.actions.deadline + 5)) as client:
            # No client address, so that neither a list entry nor DNS has a say.
            client.connect("")
            client.mail("")
            client.rcpt("postmaster")
            outcome = client.send_message(message, "DOCTOR")
    except PermissionError:
        return Finding("problem", f"you may not use {address}", "Run doctor with sudo.")
    except OSError as error:
        remedy = "Start it with `systemctl start postsift`, or name its address with --milter."
        return Finding("problem", f"the daemon at {address} does not answer: {error}", remedy)
    if outcome.header("X-Spam-Flag"):
        return Finding("ok", f"the daemon at {address} flags the GTUBE test message")
    if policy.actions.observe:
        return Finding("warning", "the daemon answers, but only observes", "Set observe = false.")
    remedy = "Read its log with `journalctl -u postsift`, and see whether it uses this policy."
    return Finding("problem", "the daemon did not flag the GTUBE test message", remedy)


def check_socket(path: Path, user: str) -> Finding:
    account = pwd.getpwnam(user)
    groups = os.getgrouplist(user, account.pw_gid)

    def permits(place: Path, bit: int) -> bool:
        status = place.stat()
        shift = 6 if status.st_uid == account.pw_uid else 3 if status.st_gid in groups else 0
        return account.pw_uid == 0 or bool(status.st_mode >> shift & bit)

    closed = [folder for folder in path.parents if not permits(folder, stat.S_IXOTH)]
    if closed or not permits(path, stat.S_IWOTH):
        remedy = "Run `postsift install` again, or give `serve` a --socket-group that it is in."
        return Finding("problem", f"the user {user} may not use {(closed or [path])[0]}", remedy)
    if path.stat().st_mode & stat.S_IWOTH and all(f.stat().st_mode & 1 for f in path.parents):
        return Finding("problem", f"every user can use {path}", f"Run `chmod 660 {path}`.")
    return Finding("ok", f"the socket is open to {user}, and not to everyone")


def check_wiring(wiring: Wiring, address: Address, policy: Policy) -> Iterator[Finding]:
    on_error = "accept" if policy.actions.observe else policy.actions.on_error
    lines = f"It needs:\n{wiring.lines(address, on_error)}"
    called = next((known for known in wiring.filters if _is_same(known, address)), None)
    if called is None:
        yield Finding("problem", f"{wiring.mta} does not call {address}", lines)
    elif called in wiring.outside_chroot:
        remedy = f"Put the socket under {wiring.queue}, and name it by a relative path. {lines}"
        yield Finding("problem", f"{wiring.mta} is chrooted, and cannot reach {address}", remedy)
    elif (action := wiring.filters[called]) != on_error:
        text = f"with postsift down {wiring.mta} will {action}, but the policy says {on_error}"
        yield Finding("problem", text, lines)
    else:
        yield Finding("ok", f"{wiring.mta} calls postsift, and will {on_error} if it is down")
    if address.path and address.path.exists():
        yield check_socket(address.path, wiring.user)
    # Postfix may set the modification time to that of a coming delivery attempt.
    oldest = time.time() - _OLD_QUARANTINE_DAYS * 86400
    ages = [min(s.st_mtime, s.st_ctime) for s in map(Path.stat, wiring.quarantined())]
    if old := sum(age < oldest for age in ages):
        text = f"{old} in quarantine for over {_OLD_QUARANTINE_DAYS} days"
        yield Finding("warning", text, f"Nobody is told of held mail: {_RELEASE[wiring.mta]}.")


def check_dns(policy: Policy) -> Iterator[Finding]:
    if not policy.dns.enabled:
        yield Finding("ok", "DNS is switched off")
        return
    lookups = Lookups(resolver_for(policy.dns.servers, policy.dns.timeout))
    blocklists = Blocklists(policy.dns.blocklists, lookups)
    try:
        lookups.get("_dmarc.example.org", "TXT")
    except DnsFailure:
        remedy = "Mend /etc/resolv.conf or dns.servers. Until then no sender is authenticated."
        yield Finding("problem", f"DNS gives no answer within {policy.dns.timeout:g} s", remedy)
        return
    yield Finding("ok", "DNS answers")
    for zone in policy.dns.blocklists:
        if kinds := blocklists.kinds(zone):
            yield Finding("ok", f"{zone} lists {' and '.join(f'{k}s' for k in sorted(kinds))}")
        else:
            remedy = "Check its name. Many lists refuse public resolvers: run one of your own."
            yield Finding("problem", f"{zone} fails its test entries, and is not used", remedy)


def _is_same(one: Address, other: Address) -> bool:
    if one.path and other.path:
        return one.path.resolve() == other.path.resolve()
    local = {"localhost", "127.0.0.1", "::1", "0.0.0.0", "::"}
    same_host = one.host == other.host or {one.host, other.host} <= local
    return one.port == other.port and same_host
