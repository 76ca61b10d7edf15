"""postsift harness"""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from postsift.cli import options
from postsift.cli.trial import is_site_in_force, is_typed, trial_environment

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
    --milter names one.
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
        smtp = await Harness(daemon, maildir, client_ip, _report).start(listener)
        host, port = listener.getsockname()[:2]
        through = "a private daemon, which keeps nothing" if is_private else daemon
        click.echo(f"SMTP on {host}:{port}, through {through}, into {maildir}")
        stop = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
        await stop.wait()
        smtp.close()

    chosen = _private_copy_of(address) if is_private else nullcontext(address)
    with suppress(KeyboardInterrupt), chosen as daemon:
        asyncio.run(run(daemon))


@contextmanager
def _private_copy_of(address: "Address") -> Iterator["Address"]:
    import shutil
    import sys
    import tempfile
    import threading

    from postsift.doctor.process import Process
    from postsift.engine.state import StateFolder, is_model_name
    from postsift.milter.harness.trial import trial_daemon

    running = None if is_typed("policy") else Process.listening_on(address)
    policy = (running.path("policy") if running else None) or options.policy_file()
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
    click.echo(options.printable(f"{queue_id}: {fate} {' '.join(outcome.header('X-Spam-Status'))}"))
