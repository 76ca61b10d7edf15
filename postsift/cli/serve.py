"""postsift serve"""

import logging
import os
import resource
from functools import partial
from typing import TYPE_CHECKING

import click

from postsift.cli import options
from postsift.engine.errors import PostsiftError

if TYPE_CHECKING:
    from postsift.daemon.reloader import Reloader


@click.command()
@click.option(
    "--listen",
    metavar="unix:PATH|inet:HOST:PORT",
    help="Default: the installed service's socket, or else milter.sock in the state folder. "
    "[env: POSTSIFT_LISTEN]",
)
@click.option("--workers", type=click.IntRange(1, 256), metavar="N", help="Default: one a core.")
@click.option(
    "--spamd", metavar="ADDRESS", help="Also speak spamd's protocol there. [env: POSTSIFT_SPAMD]"
)
@click.option(
    "--metrics", metavar="HOST:PORT", help="Serve /metrics and /health. [env: POSTSIFT_METRICS]"
)
@click.option(
    "--socket-group",
    metavar="GROUP",
    help="Who may use a unix socket. Default: postfix when run as root, else as the folder says.",
)
@click.option("--log-format", type=click.Choice(["text", "json"]), default="text")
@options.site_options
def serve(
    listen: str | None,
    workers: int | None,
    spamd: str | None,
    metrics: str | None,
    socket_group: str | None,
    log_format: str,
) -> None:
    """Run the milter daemon in the foreground. SIGHUP reloads, SIGTERM stops."""
    _require_pymilter()
    from postsift.daemon.log import Journal
    from postsift.daemon.memory import hoard_less
    from postsift.daemon.reloader import Reloader
    from postsift.daemon.summarising import Summarising
    from postsift.daemon.supervisor import Supervisor
    from postsift.sockets import Sockets

    hoard_less()
    journal = Journal(as_json=log_format == "json")
    log = logging.getLogger("postsift")
    log.handlers = [journal]
    log.setLevel(logging.INFO)
    policy_file = options.policy_file()
    databases = options.current_databases(create=True)
    databases.state.mark_as_served()
    reloader = Reloader(policy_file.absolute() if policy_file else None, databases)
    address = options.milter_address(listen, "--listen")
    spamd = spamd or options.site_setting("spamd")
    spamd_address = options.address(spamd, "--spamd") if spamd else None
    for warning in reloader.policy.warnings:
        log.warning("%s", warning)

    # Each SMTP client of the MTA holds a descriptor here.
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 65536), most))
    metrics = metrics or options.site_setting("metrics")
    metrics_listener = options.address(metrics, "--metrics").listen() if metrics else None
    workers = workers or len(os.sched_getaffinity(0))
    spamd_listener = spamd_address.listen() if spamd_address else None
    if spamd_address and spamd_address.path:
        # Mail users of any uid connect, as they could to a port on loopback.
        spamd_address.path.chmod(0o666)
    sockets = Sockets(address.listen(socket_group), spamd_listener, metrics_listener)
    summarising = Summarising(reloader, partial(_send_summary_if_due, reloader))
    supervisor = Supervisor(sockets, reloader, journal, workers, summarising)
    ready = f"listening on {address} with {workers} workers and the model {reloader.model.name}"
    try:
        supervisor.run(on_ready=lambda: log.info("%s", ready))
    finally:
        for each in (address, spamd_address):
            if each and each.path:
                each.path.unlink(missing_ok=True)
        supervisor.stop()
    log.info("stopped")


def _send_summary_if_due(reloader: "Reloader") -> bool:
    from postsift.engine.site import Site
    from postsift.engine.site.summary import Summary

    # With the policy in force, since the file may hold a mistake.
    return Summary(Site(reloader.databases), reloader.policy).send_if_due()


def _require_pymilter() -> None:
    from importlib import import_module
    from importlib.util import find_spec

    # In a checkout without pymilter, our own folder of that name is found instead.
    if not (find_spec("milter") and hasattr(import_module("milter"), "main")):
        raise PostsiftError("pymilter is missing; install libmilter-dev, then postsift again")
