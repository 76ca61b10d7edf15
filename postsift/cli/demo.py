"""postsift demo"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from postsift.cli.trial import trial_environment
from postsift.cli.web import console_of, listening, require_web_extra

if TYPE_CHECKING:
    from postsift.milter.harness.tour import SampleResult

_OUTCOMES = {"accept": "accepted", "tag": "tagged", "reject": "rejected"}


@click.command()
@click.option("--web", is_flag=True, help="Open the console on a week of sample mail instead.")
@click.option("--listen", default="127.0.0.1:0", metavar="HOST:PORT", help="Default: a free port.")
def demo(web: bool, listen: str) -> None:
    """Send sample mail through the daemon and the harness, and show what became of it."""
    if web:
        _open_console(listen)
    else:
        _show_tour()


def _open_console(listen: str) -> None:
    require_web_extra()
    import os
    import tempfile
    import threading
    import webbrowser

    from postsift.web.demo import ADMIN, demo_site
    from postsift.web.server import serve

    listener, url = listening(listen)
    environment = trial_environment()
    click.echo("Judging a week of model-written sample mail...", err=True)
    with (
        tempfile.TemporaryDirectory(prefix="postsift-demo-") as folder,
        demo_site(Path(folder), url, environment) as demo,
    ):
        click.echo(
            f"\nConsole:        {url}\nName:           {ADMIN}\nPassword:       {demo.password}"
        )
        click.echo(f"A user's page:  {demo.link}")
        click.echo(f"Your own mail:  SMTP to 127.0.0.1:{demo.smtp_port}; it ends in {demo.maildir}")
        click.echo("\nDNS is off, and nothing leaves this machine. Ctrl-C ends the demo.")
        if os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"):
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        serve(console_of(demo.site, environment, {"milter": demo.milter, "no_mta": True}), listener)


def _show_tour() -> None:
    import tempfile

    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from postsift.milter.harness.tour import tour

    with tempfile.TemporaryDirectory(prefix="postsift-demo-") as folder:
        results = tour(Path(folder), trial_environment())
    table = Table("Subject", "Outcome", "Score", "Decided by", "Why", show_lines=True)
    for result in results:
        table.add_row(*map(Text, _cells(result)))
    console = Console()
    console.print(table, width=max(console.width, 100), crop=False)
    click.echo("The sample mail is model-written. DNS was off, and nothing left this machine.")
    click.echo("Of its borderline letters, only the first that needs the LSTM is shown.")


def _cells(result: "SampleResult") -> tuple[str, ...]:
    reply = f"\n{result.reply[:9]}" if result.action == "reject" else ""
    outcome = _OUTCOMES[result.action] + reply
    stage = "lstm\n(escalated)" if result.stage == "lstm" else result.stage
    return result.subject, outcome, f"{result.score:.1f}", stage, result.why
