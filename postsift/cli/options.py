"""Options that several commands share, and the things that they name."""

import os
import pwd
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from postsift.engine.settings.policy import Policy
    from postsift.engine.site import Site
    from postsift.engine.state import StateFolder
    from postsift.engine.store.databases import Databases
    from postsift.engine.verdict import Envelope
    from postsift.sockets import Address

Command = TypeVar("Command", bound=Callable[..., Any])
FILE = click.Path(path_type=Path, readable=False)
SYSTEM_POLICY = Path("/etc/postsift/policy.toml")
SERVICE_ENVIRONMENT = Path("/etc/postsift/environment")
# Where the service's socket is: for Postfix, and for Sendmail.
SOCKET_FOLDERS = Path("/var/spool/postfix/postsift"), Path("/run/postsift")


def group_of(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _site_option(name: str, metavar: str, description: str) -> Callable[[Any], Any]:
    """May stand before or after the command's name."""

    def remember(context: click.Context, _: click.Parameter, value: str | None) -> None:
        if value:
            context.meta[name] = value

    description += f" [env: POSTSIFT_{name.upper()}]"
    return click.option(
        f"--{name}", metavar=metavar, help=description, expose_value=False, callback=remember
    )


site_options = group_of(
    _site_option("policy", "FILE", "The policy file."),
    _site_option("state", "DIR", "The folder for models and history."),
    _site_option("database", "URL", "A database that several hosts share."),
)
envelope_options = group_of(
    click.option("--ip", metavar="A", help="The client's address. Without it there is no DNS."),
    click.option("--helo", default="", metavar="H", help="The client's HELO name."),
    click.option("--from", "sender", metavar="A", help="The envelope sender."),
    click.option("--to", multiple=True, metavar="A", help="A recipient; repeat for more."),
)
input_options = group_of(
    click.option("--ham", multiple=True, metavar="PATH", help="Good mail; repeat for more."),
    click.option("--spam", multiple=True, metavar="PATH", help="Spam; repeat for more."),
    click.option("--table", type=FILE, metavar="FILE", help="A CSV or TSV of label and text."),
    click.option("--label-column", metavar="C", help="Its label column, by name or from 1."),
    click.option("--text-column", metavar="C", help="Its text column, by name or from 1."),
)


def site_setting(name: str) -> str | None:
    given: str | None = click.get_current_context().meta.get(name)
    variable = f"POSTSIFT_{name.upper()}"
    return (given or os.environ.get(variable, service_environment().get(variable))) or None


def service_environment() -> dict[str, str]:
    """Commands follow the service's settings, or `learn` could write to another database."""
    # Whoever may not read it may not read the service's state either, and must name their own.
    if not os.access(SERVICE_ENVIRONMENT, os.R_OK):
        return {}
    lines = (line.partition("=") for line in SERVICE_ENVIRONMENT.read_text().splitlines())
    return {name.strip(): value.strip().strip("\"'") for name, _, value in lines}


def policy_file() -> Path | None:
    """None stands for the built-in default."""
    if named := site_setting("policy"):
        return Path(named)
    return SYSTEM_POLICY if SYSTEM_POLICY.exists() else None


def current_policy() -> "Policy":
    from postsift.engine.policy.load import load_policy

    return load_policy(policy_file())


def current_state(create: bool = False) -> "StateFolder":
    from postsift.engine.state import StateFolder

    named = site_setting("state")
    return StateFolder.find(Path(named).absolute() if named else None, create)


def current_databases(create: bool = False) -> "Databases":
    """With `create`, a missing default state folder is made; a named one must exist."""
    from postsift.engine.store.databases import Databases

    return Databases(current_state(create and not site_setting("state")), site_setting("database"))


def current_site(create: bool = False) -> "Site":
    from postsift.engine.site import Site

    return Site(current_databases(create), policy_file())


def acting_user() -> str:
    """Who gave the command, for the record."""
    with suppress(KeyError):
        return os.environ.get("SUDO_USER") or pwd.getpwuid(os.getuid()).pw_name
    return str(os.getuid())


def address(text: str, option: str) -> "Address":
    from postsift.sockets import Address

    try:
        return Address.parse(text)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint=option) from error


def milter_address(text: str | None, option: str) -> "Address":
    if not (text := text or site_setting("listen")):
        folder = next(filter(os.path.isdir, SOCKET_FOLDERS), None) or current_state().folder
        text = f"unix:{folder}/milter.sock"
    return address(text, option)


def envelope(ip: str | None, helo: str, sender: str | None, to: tuple[str, ...]) -> "Envelope":
    from postsift.engine.networks import parse_ip
    from postsift.engine.verdict import Envelope

    if ip and not parse_ip(ip):
        raise click.BadParameter(f"{ip!r} is not an IP address", param_hint="--ip")
    return Envelope(ip or "", helo, sender, to)


def printable(text: str) -> str:
    """Text from mail must not steer the terminal."""
    return "".join(c if c.isprintable() else " " if c.isspace() else ascii(c)[1:-1] for c in text)
