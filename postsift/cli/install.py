"""postsift install"""

import os
import sys
from pathlib import Path

import click

from postsift.cli import options
from postsift.engine.errors import PostsiftError

_UNITS = ("postsift.service", "postsift-train.service", "postsift-train.timer")
_HIDDEN_FROM_THE_SERVICE = ("/home", "/root", "/run/user", "/tmp", "/var/tmp")


@click.command()
@click.option("--mta", type=click.Choice(["postfix", "sendmail"]), help="Default: the one found.")
@click.option("--root", type=options.FILE, default="/", metavar="DIR", help="Install below DIR.")
def install(mta: str | None, root: Path) -> None:
    """Install the systemd units, the user and a policy, and print the lines for the MTA.

    An existing policy is kept. Nothing is started, and the MTA is not changed.
    """
    import subprocess
    from importlib.resources import files

    from postsift.doctor import mta as wiring
    from postsift.engine.files import write_atomically
    from postsift.engine.policy.load import load_policy

    root = root.resolve()
    is_live = root == Path("/")
    if is_live:
        _require_system_installation()
    if not (mta or wiring.find_postconf() or wiring.SENDMAIL_CF.exists()):
        raise PostsiftError("neither Postfix nor Sendmail is installed; install one first")
    for_postfix = mta == "postfix" if mta else bool(wiring.find_postconf())
    postfix_socket, sendmail_socket = (f"unix:{f}/milter.sock" for f in options.SOCKET_FOLDERS)
    socket = postfix_socket if for_postfix else sendmail_socket

    def shipped(name: str) -> str:
        return files("postsift.systemd").joinpath(name).read_text()

    def unit(name: str) -> str:
        program = f'"{sys.executable}" -I -m postsift'
        return (
            shipped(name).replace(postfix_socket, socket).replace("/usr/bin/env postsift", program)
        )

    folders = shipped("tmpfiles.conf") + (shipped("tmpfiles-postfix.conf") if for_postfix else "")
    contents = {
        **{f"etc/systemd/system/{name}": unit(name) for name in _UNITS},
        "etc/sysusers.d/postsift.conf": shipped("sysusers.conf"),
        "etc/tmpfiles.d/postsift.conf": folders,
    }
    if not (root / (policy := "etc/postsift/policy.toml")).exists():
        contents[policy] = files("postsift.policies").joinpath("default.toml").read_text()
    os.umask(0o022)
    for name, text in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(root / name, text.encode())
        click.echo(f"Wrote {root / name}")
    for command in (["systemd-sysusers"], ["systemd-tmpfiles", "--create"]):
        where = [] if is_live else [f"--root={root}"]
        if subprocess.run([*command, *where, "postsift.conf"]).returncode:
            raise PostsiftError(f"{command[0]} failed")

    address, on_error = options.address(socket, ""), load_policy(root / policy).actions.on_error
    click.echo("\nStart the service:\n\nsystemctl daemon-reload")
    click.echo("systemctl enable --now postsift postsift-train.timer\n")
    if for_postfix:
        click.echo("Add to /etc/postfix/main.cf, after any other milters, and reload Postfix:\n")
        click.echo(wiring.postfix_lines(address, on_error))
    else:
        click.echo("Add to /etc/mail/sendmail.mc, rebuild sendmail.cf, and restart Sendmail:\n")
        click.echo(wiring.sendmail_lines(address, on_error))
    click.echo("\nThen check it all with: postsift doctor")


def _require_system_installation() -> None:
    if os.geteuid() != 0:
        raise PostsiftError("install must run as root")
    for path in (Path(sys.executable), Path(sys.executable).resolve(), Path(__file__).resolve()):
        if any(map(path.is_relative_to, _HIDDEN_FROM_THE_SERVICE)):
            raise PostsiftError(
                f"the service will not be able to read {path}; install postsift with the system's "
                "Python under /opt, as docs/postfix.md shows"
            )
