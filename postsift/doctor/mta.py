"""The MTA's side of the wiring: the lines that it needs, and what its configuration says now."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from postsift.engine.errors import PostsiftError
from postsift.engine.files import read_text
from postsift.engine.networks import is_loopback, parse_ip
from postsift.sockets import Address

POSTFIX_QUEUE = Path("/var/spool/postfix")
SENDMAIL_CF = Path("/etc/mail/sendmail.cf")
_POSTFIX_MILTER = re.compile(r"\{([^}]*)\}|([^\s,{}]+)")
_POSTFIX_SETTINGS = (
    *("smtpd_milters", "non_smtpd_milters", "smtpd_milter_maps", "milter_default_action"),
    *("receive_override_options", "queue_directory", "mail_owner", "inet_interfaces"),
    "smtpd_tls_wrappermode",
)
_PORTS = {"smtp": 25, "submissions": 465, "smtps": 465, "submission": 587}


class Filter(NamedTuple):
    address: Address
    when_down: str
    # Whether `when_down` comes from milter_default_action, which all milters share.
    follows_default: bool = False
    # An absolute path as the configuration has it. In a chroot it means another place.
    written_path: Path | None = None


@dataclass(frozen=True)
class Listener:
    """One SMTP service of the MTA."""

    name: str
    # An empty host stands for all of this machine's addresses; port 0 for one that is not known.
    host: str
    port: int
    filters: tuple[Filter, ...]
    # In words, what sets this service's filters apart from the site's.
    override: str = ""
    # In words, why a probe from this machine would prove nothing.
    hindrance: str = ""

    @property
    def role(self) -> Literal["inbound", "internal", "other"]:
        if self.host == "localhost" or is_loopback(parse_ip(self.host)):
            return "internal"
        return "inbound" if self.port == _PORTS["smtp"] else "other"


@dataclass(frozen=True)
class Wiring:
    mta: str
    listeners: tuple[Listener, ...]
    queue: Path
    user: str
    # The filters for mail that does not arrive by SMTP.
    local_filters: tuple[Filter, ...] = ()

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
    return f"smtpd_milters = {{ {name}, default_action={on_error} }}"


def sendmail_lines(address: Address, on_error: str) -> str:
    name = address if address.path else f"inet:{address.port}@{address.host}"
    flag = "F=T, " if on_error == "tempfail" else ""
    return f"INPUT_MAIL_FILTER(`postsift', `S={name}, {flag}T=S:30s;R:30s;E:5m')dnl"


def find_postconf() -> str | None:
    return shutil.which("postconf", path=os.environ.get("PATH", "") + ":/usr/sbin")


def postfix_wiring(config: Path | None) -> Wiring:
    main = _pairs(_postconf(config, "-x", *_POSTFIX_SETTINGS))
    overrides = _pairs(_postconf(config, "-Px"))
    # The columns of master.cf: name, type, private, unprivileged, chroot, wakeup, limit, command.
    services = [row for row in map(str.split, _postconf(config, "-M").splitlines()) if len(row) > 7]
    screened = [row[0] for row in services if row[7] == "postscreen"]
    listeners = []
    for name, kind, _, _, chroot, _, _, command, *_ in services:
        if command == "smtpd":
            prefix = f"{name}/{kind}/"
            own = {k.removeprefix(prefix): v for k, v in overrides.items() if k.startswith(prefix)}
            # postscreen passes its clients on to this service.
            for endpoint in screened if kind == "pass" else [name]:
                listeners.append(_postfix_listener(endpoint, main, own, chroot == "y"))
    local = _postfix_filters(main["non_smtpd_milters"], main, is_chrooted=False)
    queue = Path(main["queue_directory"])
    return Wiring("Postfix", tuple(listeners), queue, main["mail_owner"], local)


def _postfix_listener(
    name: str, main: dict[str, str], own: dict[str, str], is_chrooted: bool
) -> Listener:
    settings = main | own
    filters = _postfix_filters(settings["smtpd_milters"], settings, is_chrooted)
    override = "master.cf overrides smtpd_milters there" if "smtpd_milters" in own else ""
    if "no_milters" in settings["receive_override_options"]:
        filters, override = (), "receive_override_options has no_milters"
    hindrance = ""
    if settings["smtpd_milter_maps"]:
        hindrance = "smtpd_milter_maps chooses the milters by the client's address"
    if settings["smtpd_tls_wrappermode"].lower() == "yes":
        hindrance = "it starts with TLS"
    if any(value for key, value in own.items() if key.endswith("upstream_proxy_protocol")):
        hindrance = "it expects a proxy"
    host, _, port = name.rpartition(":")
    if not host:
        interfaces = settings["inet_interfaces"].replace(",", " ").split()
        host = next((each for each in interfaces if each not in ("all", "loopback-only")), "")
    return Listener(name, host.strip("[]"), _port(port), filters, override, hindrance)


def _postfix_filters(value: str, settings: dict[str, str], is_chrooted: bool) -> tuple[Filter, ...]:
    filters = []
    for braced, bare in _POSTFIX_MILTER.findall(value):
        kind, _, rest = (braced or bare).replace(",", " ").split()[0].partition(":")
        # Postfix works in its queue folder, which is also the root of a chrooted service.
        path = Path(settings["queue_directory"], rest.lstrip("/") if is_chrooted else rest)
        address = Address.parse(f"{kind}:{rest}") if kind == "inet" else Address(path)
        own = re.search(r"default_action\s*=\s*(\w+)", braced)
        action = (own[1] if own else settings["milter_default_action"]).lower()
        action = "tempfail" if action == "shutdown" else action
        filters.append(Filter(address, action, not own, Path(rest) if rest[:1] == "/" else None))
    return tuple(filters)


def sendmail_wiring(config: Path) -> Wiring:
    text = read_text(config)
    queue = re.search(r"^O QueueDirectory=(\S+?)\*?$", text, re.MULTILINE)
    defined = {}
    for name, kind, rest, tail in re.findall(r"^X([\w-]+),\s*S=(\w+):([^,\n]+)(.*)", text, re.M):
        port, _, host = rest.partition("@")
        is_tcp = kind.startswith("inet")
        address = Address.parse(f"inet:{host}:{port}") if is_tcp else Address(Path(rest))
        flag = re.search(r"F=(\w)", tail)
        action = "accept" if not flag else "reject" if flag[1] == "R" else "tempfail"
        defined[name] = Filter(address, action)
    called = ",".join(re.findall(r"^O InputMailFilters=(.*)", text, re.MULTILINE))
    listeners = []
    for line in re.findall(r"^O DaemonPortOptions=(.*)", text, re.MULTILINE) or [""]:
        # Sendmail knows each of these options by its first letter.
        given = {key[:1]: value for key, value in _pairs(line.replace(",", "\n")).items()}
        names = re.split(r"[\s,;]+", given.get("I", called))
        port, host = given.get("P", "smtp"), given.get("A", "")
        listeners.append(
            Listener(
                f"{host}:{port}" if host else port,
                host.removeprefix("IPv6:"),
                _port(port),
                tuple(defined[name] for name in names if name in defined),
                "its DaemonPortOptions name other filters" if "I" in given else "",
                "it starts with TLS" if "s" in given.get("M", "") else "",
            )
        )
    return Wiring("Sendmail", tuple(listeners), Path(queue[1] if queue else ""), "root")


def _port(name: str) -> int:
    return int(name) if name.isdecimal() else _PORTS.get(name, 0)


def _pairs(lines: str) -> dict[str, str]:
    parts = (line.partition("=") for line in lines.splitlines())
    return {name.strip(): value.strip() for name, _, value in parts}


def _postconf(config: Path | None, *arguments: str) -> str:
    command = [find_postconf() or "postconf", *(["-c", str(config)] if config else []), *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise PostsiftError(f"postconf failed: {result.stderr.strip()}")
    return result.stdout
