"""postsift demo"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from postsift.cli.trial import trial_environment

if TYPE_CHECKING:
    from postsift.milter.harness.tour import SampleResult

_OUTCOMES = {"accept": "accepted", "tag": "tagged", "reject": "rejected"}


@click.command()
def demo() -> None:
    """Send sample mail through the daemon and the harness, and show what became of it."""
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
