"""postsift harness"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from postsift.cli import options

if TYPE_CHECKING:
    from postsift.milter.client import Outcome


@click.command()
@click.option("--listen", default="127.0.0.1:2525", show_default=True, metavar="HOST:PORT")
@click.option("--milter", metavar="ADDRESS", help="The daemon's --listen, with the same default.")
@click.option("--maildir", type=options.FILE, default="Maildir", show_default=True, metavar="DIR")
@click.option("--ip", metavar="A", help="Tell the daemon that clients have this address.")
@options.site_options
def harness(listen: str, milter: str | None, maildir: Path, ip: str | None) -> None:
    """Run an SMTP server in front of the daemon, to try a policy without an MTA.

    Accepted mail goes to the Maildir, and quarantined mail to its folder Quarantine. Nothing is
    relayed.
    """
    import asyncio
    from contextlib import suppress

    from postsift.milter.harness.server import Harness

    client_ip = options.envelope(ip, "", None, ()).client_ip
    daemon = options.milter_address(milter, "--milter")
    listener = options.address(listen, "--listen").listen()
    server = Harness(daemon, maildir, client_ip, _report)

    async def run() -> None:
        smtp = await server.start(listener)
        host, port = listener.getsockname()[:2]
        click.echo(f"SMTP on {host}:{port}, through {daemon}, into {maildir}")
        await smtp.serve_forever()

    with suppress(KeyboardInterrupt):
        asyncio.run(run())


def _report(queue_id: str, outcome: "Outcome") -> None:
    fate = outcome.refusal or ("quarantined" if outcome.quarantine else "delivered")
    click.echo(options.printable(f"{queue_id}: {fate} {' '.join(outcome.header('X-Spam-Status'))}"))
