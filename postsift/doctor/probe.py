"""Proves that the running MTA calls the daemon, by greeting it and watching the daemon's socket.

An MTA connects to its milters for each SMTP client, and hangs up with it. So no message is needed,
and nothing can be delivered or learnt.
"""

import smtplib
import socket
import time

from postsift.doctor.diagnosis import Diagnosis
from postsift.doctor.mta import Listener
from postsift.doctor.process import connections_to
from postsift.sockets import Address

_NAME = "doctor.postsift.invalid"
# postscreen keeps a stranger waiting for six seconds.
_SMTP_SECONDS = 15
_HOLD_SECONDS, _HANG_UP_SECONDS = 0.2, 2.0
_RELOAD = {"Postfix": "postfix reload", "Sendmail": "systemctl restart sendmail"}


def probe(mta: str, listener: Listener, daemon: Address) -> Diagnosis:
    where = f"{mta} on {listener.name}"
    host = _own_address(listener.host)
    if listener.hindrance or not host or not listener.port:
        cause = listener.hindrance or "it is not a known port of this machine"
        text = f"{where} is not probed: {cause}"
        return Diagnosis("warning" if listener.role == "inbound" else "ok", text)
    try:
        is_called = _opens_a_connection(host, listener.port, daemon)
    except OSError as error:
        return Diagnosis("warning", f"{where} does not answer a probe: {error}", "Is it running?")
    if is_called:
        return Diagnosis("ok", f"a probe to {where} reached the daemon")
    remedy = f"Run `{_RELOAD[mta]}`. If that does not help, the mail log says why."
    return Diagnosis("problem", f"a probe to {where} did not reach the daemon", remedy)


def _opens_a_connection(host: str, port: int, daemon: Address) -> bool:
    """Other clients' connections do not begin, last and end together with ours."""
    before = connections_to(daemon)
    with smtplib.SMTP(host, port, _NAME, _SMTP_SECONDS) as smtp:
        smtp.ehlo()
        ours = connections_to(daemon) - before
        time.sleep(_HOLD_SECONDS)
        ours &= connections_to(daemon)
    deadline = time.monotonic() + _HANG_UP_SECONDS
    while ours and time.monotonic() < deadline:
        if ours - connections_to(daemon):
            return True
        time.sleep(0.02)
    return False


def _own_address(host: str) -> str | None:
    """None for another machine's address, which is never contacted: only ours can be bound."""
    try:
        family, *_, address = socket.getaddrinfo(host or "127.0.0.1", 0)[0]
        with socket.socket(family) as own:
            own.bind(address)
    except OSError:
        return None
    return str(address[0])
