"""postsift harness"""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from postsift.cli import options
from postsift.cli.trial import is_site_in_force, is_typed, trial_environment
from postsift.engine.errors import PostsiftError

if TYPE_CHECKING:
    from postsift.milter.client import Outcome
    from postsift.sockets import Address


@click.command()
@click.option("--listen", default="127.0.0.1:2525", show_default=True, metavar="HOST:PORT")
@click.option("--milter", metavar="ADDRESS", help="The --listen of the daemon to use.")
@click.option("--maildir", type=options.FILE, default="Maildir", show_default=True, metavar="DIR")
@click.option("--ip", metavar="A", help="Tell the daemon that clients have this address.")
@options.site_options
def harness(listen: str, milter: str | None, maildir: Path, ip: str | None) -> None:
    """Run an SMTP server in front of the daemon, to try a policy without an MTA.

    Accepted mail goes to the Maildir, and quarantined mail to its folder Quarantine. Nothing is
    relayed. Where a site is set up, a private daemon with its policy and model is used, unless
    --milter names one. A daemon whose `[quarantine] smtp` is this harness keeps held mail itself,
    and gives each recipient their own copy.
    """
    import asyncio
    import signal

    from postsift.milter.harness.server import Harness

    client_ip = options.envelope(ip, "", None, ()).client_ip
    address = options.milter_address(milter, "--milter")
    listen_on = options.address(listen, "--listen")
    is_private = not milter and is_site_in_force()

    async def run(daemon: "Address") -> None:
        listener = listen_on.listen()
        host, port = listener.getsockname()[:2]
        lets_go = not is_private and _hands_over_to(address, host, port)
        smtp = await Harness(daemon, maildir, client_ip, _report, lets_go).start(listener)
        through = "a private daemon, which keeps nothing" if is_private else daemon
        click.echo(f"SMTP on {host}:{port}, through {through}, into {maildir}")
        stop = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
        await stop.wait()
        smtp.close()

    chosen = _private_copy_of(address) if is_private else nullcontext(address)
    with suppress(KeyboardInterrupt), chosen as daemon:
        asyncio.run(run(daemon))


def _policy_file_of(daemon: "Address") -> Path | None:
    from postsift.doctor.process import Process

    running = None if is_typed("policy") else Process.listening_on(daemon)
    return (running.path("policy") if running else None) or options.policy_file()


def _hands_over_to(daemon: "Address", host: str, port: int) -> bool:
    """Anywhere else, a trial's mail could reach real mailboxes."""
    from postsift.engine.endpoints import split_host_port
    from postsift.engine.policy.load import load_policy
    from postsift.engine.settings.sections import QuarantineSettings

    try:
        smtp = split_host_port(load_policy(_policy_file_of(daemon))[QuarantineSettings].smtp, 25)
    except PostsiftError:
        return False
    return smtp in ((host, port), ("localhost", port), ("127.0.0.1", port))


@contextmanager
def _private_copy_of(address: "Address") -> Iterator["Address"]:
    import shutil
    import sys
    import tempfile
    import threading

    from postsift.engine.state import StateFolder, is_model_name
    from postsift.milter.harness.trial import trial_daemon

    policy = _policy_file_of(address)
    site = options.current_state()
    with tempfile.TemporaryDirectory(prefix="postsift-harness-") as folder:
        state = StateFolder(Path(folder))
        if is_model_name(name := site.current_name()):
            shutil.copytree(site.model_folder(name), state.model_folder(name))
            state.use_models([name])
        with trial_daemon(state.folder, policy, trial_environment()) as daemon:

            def pass_on_log() -> None:
                with suppress(ValueError):  # closed at the end
                    sys.stderr.writelines(daemon.log)

            threading.Thread(target=pass_on_log, daemon=True).start()
            yield daemon.milter


def _report(queue_id: str, outcome: "Outcome") -> None:
    fate = outcome.refusal or ("quarantined" if outcome.quarantine else "delivered")
    if outcome.is_discarded:
        fate = "held by postsift"
    elif outcome.dropped:
        fate += f", but postsift took the copy for {', '.join(outcome.dropped)}."
    click.echo(options.printable(f"{queue_id}: {fate} {' '.join(outcome.header('X-Spam-Status'))}"))
