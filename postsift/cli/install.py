"""postsift install"""

import os
import sys
from pathlib import Path

import click

from postsift.cli import options
from postsift.engine.errors import PostsiftError

_HIDDEN_FROM_THE_SERVICE = ("/home", "/root", "/run/user", "/tmp", "/var/tmp")


@click.command()
@click.option("--mta", type=click.Choice(["postfix", "sendmail"]), help="Default: the one found.")
@click.option("--root", type=options.FILE, default="/", metavar="DIR", help="Install below DIR.")
def install(mta: str | None, root: Path) -> None:
    """Install the systemd units, the user and a policy, and print the lines for the MTA.

    An existing policy is kept, and so is any file that you edited. Nothing is started, and the
    MTA is not changed.
    """
    import subprocess
    from importlib.resources import files

    from postsift.doctor import mta as wiring
    from postsift.engine.files import write_atomically
    from postsift.engine.policy.load import load_policy
    from postsift.units import is_unedited, system_files

    root = root.resolve()
    is_live = root == Path("/")
    if is_live:
        _require_system_installation()
    if not (mta or wiring.find_postconf() or wiring.SENDMAIL_CF.exists()):
        raise PostsiftError("neither Postfix nor Sendmail is installed; install one first")
    for_postfix = mta == "postfix" if mta else bool(wiring.find_postconf())
    postfix_socket, sendmail_socket = (f"unix:{f}/milter.sock" for f in options.SOCKET_FOLDERS)
    socket = postfix_socket if for_postfix else sendmail_socket

    def write(path: Path, text: str) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, text.encode())
        click.echo(f"Wrote {path}")

    os.umask(0o022)
    edited = []
    for name, text in system_files(socket, for_postfix).items():
        path, beside = root / name, root / f"{name}.new"
        # A link is the admin's doing: that is how a unit is masked.
        if path.is_symlink() or (path.exists() and not is_unedited(path.read_bytes())):
            edited.append(path)
            write(beside, text)
        else:
            write(path, text)
            beside.unlink(missing_ok=True)
    if not (root / (policy := "etc/postsift/policy.toml")).exists():
        write(root / policy, files("postsift.policies").joinpath("default.toml").read_text())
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
    for path in edited:
        click.echo(f"warning: {path} was edited, and is kept; compare {path.name}.new", err=True)
    if edited:
        advice = "To follow upgrades, move your changes into `systemctl edit`, and delete the file."
        click.echo(advice, err=True)


def _require_system_installation() -> None:
    if os.geteuid() != 0:
        raise PostsiftError("install must run as root")
    for path in (Path(sys.executable), Path(sys.executable).resolve(), Path(__file__).resolve()):
        if any(map(path.is_relative_to, _HIDDEN_FROM_THE_SERVICE)):
            raise PostsiftError(
                f"the service will not be able to read {path}; install postsift with the system's "
                "Python under /opt, as docs/postfix.md shows"
            )
