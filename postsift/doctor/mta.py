"""The MTA's side of the wiring: the lines that it needs, and what its configuration says now."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from postsift.engine.errors import PostsiftError
from postsift.engine.files import read_text
from postsift.sockets import Address

POSTFIX_QUEUE = Path("/var/spool/postfix")
SENDMAIL_CF = Path("/etc/mail/sendmail.cf")
_POSTFIX_MILTER = re.compile(r"\{([^}]*)\}|([^\s,{}]+)")
_POSTFIX_SETTINGS = ("smtpd_milters", "milter_default_action", "queue_directory", "mail_owner")


@dataclass(frozen=True)
class Wiring:
    mta: str
    # Each filter that the MTA calls, with what it does when that one is down.
    filters: dict[Address, str]
    # Sockets that a chrooted MTA cannot reach, because their paths are absolute.
    outside_chroot: frozenset[Address]
    queue: Path
    user: str

    def quarantined(self) -> list[Path]:
        found = (
            (self.queue / "hold").rglob("*") if self.mta == "Postfix" else self.queue.rglob("hf*")
        )
        return [path for path in found if path.is_file()]

    def lines(self, address: Address, on_error: str) -> str:
        if self.mta == "Postfix":
            return postfix_lines(address, on_error, self.queue)
        return sendmail_lines(address, on_error)


def postfix_lines(address: Address, on_error: str, queue: Path = POSTFIX_QUEUE) -> str:
    inside = address.path and address.path.is_relative_to(queue)
    name = f"unix:{address.path.relative_to(queue)}" if address.path and inside else address
    return f"smtpd_milters = {name}\nmilter_default_action = {on_error}"


def sendmail_lines(address: Address, on_error: str) -> str:
    name = address if address.path else f"inet:{address.port}@{address.host}"
    flag = "F=T, " if on_error == "tempfail" else ""
    return f"INPUT_MAIL_FILTER(`postsift', `S={name}, {flag}T=S:30s;R:30s;E:5m')dnl"


def find_postconf() -> str | None:
    return shutil.which("postconf", path=os.environ.get("PATH", "") + ":/usr/sbin")


def postfix_wiring(config: Path | None) -> Wiring:
    settings = _postconf(config, "-xh", *_POSTFIX_SETTINGS).split("\n")
    milters, default_action, queue, user = settings[:4]
    # The fifth column of master.cf says whether a service is chrooted.
    services = [line.split() for line in _postconf(config, "-M").splitlines()]
    is_chrooted = any(row[4] == "y" and row[7] == "smtpd" for row in services if len(row) > 7)
    filters, outside = {}, set()
    for braced, bare in _POSTFIX_MILTER.findall(milters):
        kind, _, rest = (braced or bare).replace(",", " ").split()[0].partition(":")
        own_action = re.search(r"default_action\s*=\s*(\w+)", braced)
        address = Address.parse(f"{kind}:{rest}") if kind == "inet" else Address(Path(queue, rest))
        filters[address] = own_action[1] if own_action else default_action
        if is_chrooted and rest.startswith("/"):
            outside.add(address)
    return Wiring("Postfix", filters, frozenset(outside), Path(queue), user)


def sendmail_wiring(config: Path) -> Wiring:
    text = read_text(config)
    called = ",".join(re.findall(r"InputMailFilters=(.*)", text))
    queue = re.search(r"^O QueueDirectory=(\S+?)\*?$", text, re.MULTILINE)
    filters = {}
    for name, kind, rest, tail in re.findall(r"^X([\w-]+),\s*S=(\w+):([^,\n]+)(.*)", text, re.M):
        port, _, host = rest.partition("@")
        is_tcp = kind.startswith("inet")
        address = Address.parse(f"inet:{host}:{port}") if is_tcp else Address(Path(rest))
        flag = re.search(r"F=(\w)", tail)
        if name in re.split(r"[\s,;]+", called):
            filters[address] = "accept" if not flag else "reject" if flag[1] == "R" else "tempfail"
    return Wiring("Sendmail", filters, frozenset(), Path(queue[1] if queue else ""), "root")


def _postconf(config: Path | None, *arguments: str) -> str:
    command = [find_postconf() or "postconf", *(["-c", str(config)] if config else []), *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise PostsiftError(f"postconf failed: {result.stderr.strip()}")
    return result.stdout
