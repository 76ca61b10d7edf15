"""Checks that the MTA calls the daemon, and does the right thing when it is down."""

import os
import pwd
import stat
import time
from collections.abc import Iterator
from pathlib import Path

from postsift.doctor.diagnosis import Diagnosis
from postsift.doctor.mta import Filter, Listener, Wiring
from postsift.doctor.probe import probe
from postsift.engine.settings.policy import Policy
from postsift.sockets import Address

_OLD_QUARANTINE_DAYS = 3
_RELEASE = {
    "Postfix": "list it with `postqueue -p`, and release a message with `postsuper -H ID`",
    "Sendmail": "list it with `mailq -qQ`, and release a message with `sendmail -qQ -qIID -Q`",
}


def check_wiring(
    wiring: Wiring, address: Address, policy: Policy, is_daemon_up: bool
) -> Iterator[Diagnosis]:
    on_error = "accept" if policy.actions.observe else policy.actions.on_error
    needs = f"It needs:\n{wiring.lines(address, on_error)}"
    calls = [
        (listener, next((f for f in listener.filters if is_same(f.address, address)), None))
        for listener in wiring.listeners
    ]
    is_called = any(ours for _, ours in calls)
    found: list[Diagnosis] = []
    for listener, ours in calls:
        if ours:
            found += _check_failure(wiring, listener, ours, on_error, needs)
            found += [probe(wiring.mta, listener, address)] if is_daemon_up else []
        else:
            found.append(_not_called(wiring, listener, address, is_called, needs))
    yield from dict.fromkeys(found)
    if not calls:
        yield Diagnosis("problem", f"{wiring.mta} has no SMTP service that could call {address}")
    if address.path and address.path.exists():
        yield check_socket(address.path, wiring.user)
    # Postfix may set the modification time to that of a coming delivery attempt.
    oldest = time.time() - _OLD_QUARANTINE_DAYS * 86400
    ages = [min(s.st_mtime, s.st_ctime) for s in map(Path.stat, wiring.quarantined())]
    if old := sum(age < oldest for age in ages):
        text = (
            f"{old} in quarantine in {wiring.mta}'s own queue for over {_OLD_QUARANTINE_DAYS} days"
        )
        yield Diagnosis("warning", text, f"Nobody is told of held mail: {_RELEASE[wiring.mta]}.")


def _not_called(
    wiring: Wiring, listener: Listener, address: Address, is_called_elsewhere: bool, needs: str
) -> Diagnosis:
    if any(each.written_path and each.written_path == address.path for each in listener.filters):
        remedy = f"Put the socket under {wiring.queue}, and name it by a relative path. {needs}"
        return Diagnosis("problem", f"{wiring.mta} is chrooted, and cannot reach {address}", remedy)
    text = f"{wiring.mta} does not call {address} on {listener.name}"
    if listener.override:
        text, needs = f"{text}: {listener.override}", f"Remove that, or add postsift there. {needs}"
    if not is_called_elsewhere or listener.role == "inbound":
        return Diagnosis("problem", text, needs)
    if listener.role == "internal":
        return Diagnosis("ok", f"mail that is handed back on {listener.name} is not scanned again")
    return Diagnosis("warning", text, "Its mail is not scanned, and replies to it get no credit.")


def _check_failure(
    wiring: Wiring, listener: Listener, ours: Filter, on_error: str, needs: str
) -> Iterator[Diagnosis]:
    if ours.when_down != on_error:
        text = f"with postsift down {wiring.mta} will {ours.when_down}, but the policy says"
        yield Diagnosis("problem", f"{text} {on_error}", needs)
        return
    yield Diagnosis("ok", f"{wiring.mta} calls postsift, and will {on_error} if it is down")
    others = {
        str(each.address)
        for each in (*listener.filters, *wiring.local_filters)
        if each.follows_default and not is_same(each.address, ours.address)
    }
    if ours.follows_default and on_error == "accept" and others:
        text = f"milter_default_action = accept also lets mail past {', '.join(sorted(others))}"
        remedy = f"Unless you mean that, remove the setting, and give postsift its own. {needs}"
        yield Diagnosis("warning", f"{text} when down", remedy)


def check_socket(path: Path, user: str) -> Diagnosis:
    account = pwd.getpwnam(user)
    groups = os.getgrouplist(user, account.pw_gid)

    def permits(place: Path, bit: int) -> bool:
        status = place.stat()
        shift = 6 if status.st_uid == account.pw_uid else 3 if status.st_gid in groups else 0
        return account.pw_uid == 0 or bool(status.st_mode >> shift & bit)

    closed = [folder for folder in path.parents if not permits(folder, stat.S_IXOTH)]
    if closed or not permits(path, stat.S_IWOTH):
        remedy = "Run `postsift install` again, or give `serve` a --socket-group that it is in."
        return Diagnosis("problem", f"the user {user} may not use {(closed or [path])[0]}", remedy)
    if path.stat().st_mode & stat.S_IWOTH and all(f.stat().st_mode & 1 for f in path.parents):
        return Diagnosis("problem", f"every user can use {path}", f"Run `chmod 660 {path}`.")
    return Diagnosis("ok", f"the socket is open to {user}, and not to everyone")


def is_same(one: Address, other: Address) -> bool:
    if one.path and other.path:
        return one.path.resolve() == other.path.resolve()
    local = {"localhost", "127.0.0.1", "::1", "0.0.0.0", "::"}
    same_host = one.host == other.host or {one.host, other.host} <= local
    return one.port == other.port and same_host
