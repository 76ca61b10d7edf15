"""postsift web"""

import logging
import os
import sys
from datetime import datetime
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import click

from postsift.cli import options
from postsift.cli.doctor import doctor_options
from postsift.engine.errors import PostsiftError

if TYPE_CHECKING:
    from socket import socket

    from postsift.engine.site import Site
    from postsift.engine.site.access import Access
    from postsift.engine.store.audit import Actor
    from postsift.web.console import Console

DEFAULT_ADDRESS = "127.0.0.1:8725"
log = logging.getLogger(__name__)


@click.group()
@options.site_options
def web() -> None:
    """Run the web console, and say who may use it."""


@web.command()
@click.option(
    "--listen", metavar="HOST:PORT", help=f"Default: {DEFAULT_ADDRESS}. [env: POSTSIFT_WEB]"
)
@doctor_options
@options.site_options
def serve(listen: str | None, **for_doctor: Any) -> None:
    """Serve the console in the foreground. The Overview runs doctor with the options given here."""
    require_web_extra()
    from postsift.web import server

    log.setLevel(logging.INFO)
    console = console_of(options.current_site(create=True), dict(os.environ), for_doctor)
    if not console.site.access.admins():
        log.warning("nobody can sign in yet; run `postsift web user add NAME`")
    listener, url = listening(listen or options.site_setting("web") or DEFAULT_ADDRESS)
    log.info("listening on %s", url)
    server.serve(console, listener)


@web.group()
@options.site_options
def user() -> None:
    """The admins who may sign in."""


@user.command()
@click.argument("name")
@options.site_options
def add(name: str) -> None:
    """Add an admin, or give one a new password. It is asked for, or read from standard input."""
    access = _access()
    if sys.stdin.isatty():
        password = click.prompt("Password", hide_input=True, confirmation_prompt=True, err=True)
    else:
        password = sys.stdin.buffer.readline().decode(errors="replace").rstrip("\r\n")
    click.echo(access.add_admin(name, password, _actor()))


@user.command()
@click.argument("name")
@options.site_options
def remove(name: str) -> None:
    """Remove an admin, and end their sessions and the tokens of their name."""
    click.echo(_access().remove_admin(name, _actor()))


@user.command("list")
@options.site_options
def list_users() -> None:
    """Name the admins."""
    for name in _access().admins():
        click.echo(name)


@web.command()
@click.argument("name", default="api")
@click.option("--days", type=click.IntRange(1, 3650), default=365, show_default=True, metavar="N")
@click.option("--list", "lists", is_flag=True, help="Name the tokens in force instead.")
@click.option("--revoke", is_flag=True, help="End every token of this name instead.")
@options.site_options
def token(name: str, days: int, lists: bool, revoke: bool) -> None:
    """Print a new token for the API, with an admin's rights. NAME stands in the audit log."""
    access = _access()
    if lists:
        for each in access.tokens():
            made, until = (f"{datetime.fromtimestamp(t):%Y-%m-%d}" for t in (each.time, each.until))
            click.echo(f"{each.name:20} made {made}, valid until {until}")
    elif revoke:
        click.echo(access.revoke_tokens(name, _actor()))
    else:
        click.echo(access.new_token(name, days, _actor()))


@web.command()
@click.argument("address")
@options.site_options
def link(address: str) -> None:
    """Print a link to one recipient's own page, like the one in their digest."""
    from postsift.engine.mail.addresses import canonical_address

    if not (address := canonical_address(address)):
        raise click.BadParameter("it must be a recipient's address", param_hint="ADDRESS")
    click.echo(_access().link_for(address, _actor()))


def listening(given: str) -> "tuple[socket, str]":
    """The socket, and its URL."""
    from postsift.engine.networks import is_loopback, parse_ip

    if (address := options.address(given, "--listen")).path:
        raise click.BadParameter("the form is HOST:PORT", param_hint="--listen")
    listener = address.listen()
    host, port = listener.getsockname()[:2]
    if not is_loopback(parse_ip(host)):
        log.warning("passwords reach %s unencrypted; docs/web.md shows how to add TLS", host)
    return listener, f"http://{f'[{host}]' if ':' in host else host}:{port}/"


def console_of(site: "Site", environment: dict[str, str], for_doctor: dict[str, Any]) -> "Console":
    from postsift.web.console import Console, Doctor

    command = [sys.executable, "-P", "-m", "postsift", "doctor", "--json"]
    for name, value in for_doctor.items():
        option = "--" + name.replace("_", "-")
        command += [option if value is True else f"{option}={value}"] if value else []
    # Not as options, where every user could read the database's password.
    environment |= {
        "POSTSIFT_POLICY": str(site.policy_file or ""),
        "POSTSIFT_STATE": str(site.state.folder),
        "POSTSIFT_DATABASE": site.databases.url or "",
    }
    return Console(site, Doctor(command, environment))


def require_web_extra() -> None:
    if not all(map(find_spec, ("argon2", "flask", "nh3", "waitress"))):
        from postsift.engine.installation import how_to_add

        raise PostsiftError(f"the console needs the web extra; {how_to_add('web')}")


def _access() -> "Access":
    require_web_extra()
    return options.current_site(create=True).access


def _actor() -> "Actor":
    from postsift.engine.store.audit import Actor

    return Actor(options.acting_user(), "command line")
