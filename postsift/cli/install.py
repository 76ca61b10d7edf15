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
@click.option("--quiet", is_flag=True, help="Leave out the lines for the MTA.")
def install(mta: str | None, root: Path, quiet: bool) -> None:
    """Install the systemd units, the user and a policy, and print the lines for the MTA.

    An existing policy is kept, and so is any file that you edited. Nothing is started, and the
    MTA is not changed. The Debian package brings its own units, so there it removes those of an
    earlier install with pip.
    """
    from importlib.resources import files

    from postsift.doctor import mta as wiring
    from postsift.engine.installation import is_debian_package
    from postsift.engine.policy.load import load_policy

    root = root.resolve()
    if root == Path("/"):
        _require_system_installation()
    is_packaged = is_debian_package()
    if not (is_packaged or mta or wiring.find_postconf() or wiring.SENDMAIL_CF.exists()):
        raise PostsiftError("neither Postfix nor Sendmail is installed; install one first")
    for_postfix = mta == "postfix" if mta else bool(wiring.find_postconf())
    for_postfix |= not (mta or wiring.SENDMAIL_CF.exists())
    postfix_socket, sendmail_socket = (f"unix:{f}/milter.sock" for f in options.SOCKET_FOLDERS)
    socket = postfix_socket if for_postfix else sendmail_socket

    os.umask(0o022)
    warnings = (
        _give_way_to_package(root) if is_packaged else _write_units(root, socket, for_postfix)
    )
    if not (policy := root / "etc/postsift/policy.toml").exists():
        _write(policy, files("postsift.policies").joinpath("default.toml").read_text())
    try:
        if quiet:
            return
        address, on_error = options.address(socket, ""), load_policy(policy).actions.on_error
        if not is_packaged:
            click.echo("\nStart the service:\n\nsystemctl daemon-reload")
            click.echo("systemctl enable --now postsift postsift-train.timer\n")
        if for_postfix:
            click.echo(
                "Add to /etc/postfix/main.cf, after any other milters, and reload Postfix:\n"
            )
            click.echo(wiring.postfix_lines(address, on_error))
        else:
            click.echo("Add to /etc/mail/sendmail.mc, rebuild sendmail.cf, and restart Sendmail:\n")
            click.echo(wiring.sendmail_lines(address, on_error))
        click.echo("\nThen check it all with: postsift doctor")
    finally:
        for warning in warnings:
            click.echo(f"warning: {warning}", err=True)


def _write_units(root: Path, socket: str, for_postfix: bool) -> list[str]:
    """Returns the warnings."""
    import subprocess

    from postsift.units import is_unedited, system_files

    warnings = []
    for name, text in system_files(socket, for_postfix).items():
        path, beside = root / name, root / f"{name}.new"
        # A link is the admin's doing: that is how a unit is masked.
        if path.is_symlink() or (path.exists() and not is_unedited(path.read_bytes())):
            warnings.append(f"{path} was edited, and is kept; compare {beside.name}")
            _write(beside, text)
        else:
            _write(path, text)
            beside.unlink(missing_ok=True)
    for command in (["systemd-sysusers"], ["systemd-tmpfiles", "--create"]):
        where = [] if root == Path("/") else [f"--root={root}"]
        if subprocess.run([*command, *where, "postsift.conf"]).returncode:
            raise PostsiftError(f"{command[0]} failed")
    advice = "to follow upgrades, move your changes into `systemctl edit`, and delete the file"
    return [*warnings, advice] if warnings else []


def _give_way_to_package(root: Path) -> list[str]:
    """Removes what an install with pip wrote, which hides the package's. Returns the warnings."""
    from postsift.units import PACKAGED_UNITS, is_unedited, system_files

    paths = (root / name for name in system_files("", for_postfix=False))
    found = [path for path in paths if path.is_file() and not path.is_symlink()]
    edited = [path for path in found if not is_unedited(path.read_bytes())]
    # All or none, since an older release refuses a database that a newer one has opened.
    if stale := [path for path in edited if b" -I -m postsift" in path.read_bytes()]:
        return [
            f"{path} was edited, so the earlier install goes on running. Move your changes into "
            "`systemctl edit`, delete the file, and run `dpkg-reconfigure postsift`"
            for path in stale
        ]
    for path in found:
        if path not in edited:
            path.unlink()
            path.with_name(f"{path.name}.new").unlink(missing_ok=True)
            click.echo(f"Removed {path}: the package has its own")
    # The links that enable a unit, also where the admin has deleted it.
    for link in root.glob("etc/systemd/system/*.wants/postsift*"):
        if not link.exists() and (root / PACKAGED_UNITS / link.name).exists():
            link.unlink()
            link.symlink_to("/" / PACKAGED_UNITS / link.name)
    warnings = [f"{path} was edited, and hides the package's own" for path in edited]
    if (command := root / "usr/local/bin/postsift").exists():
        warnings.append(f"{command} hides the package's command. Delete it, and /opt/postsift")
    return warnings


def _write(path: Path, text: str) -> None:
    from postsift.engine.files import write_atomically

    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, text.encode())
    click.echo(f"Wrote {path}")


def _require_system_installation() -> None:
    if os.geteuid() != 0:
        raise PostsiftError("install must run as root")
    for path in (Path(sys.executable), Path(sys.executable).resolve(), Path(__file__).resolve()):
        if any(map(path.is_relative_to, _HIDDEN_FROM_THE_SERVICE)):
            raise PostsiftError(
                f"the service will not be able to read {path}; install postsift with the system's "
                "Python under /opt, as docs/install.md shows"
            )
