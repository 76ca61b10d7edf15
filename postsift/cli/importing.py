"""postsift import"""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from postsift.cli import options
from postsift.cli.options import printable

if TYPE_CHECKING:
    from postsift.engine.importing.plan import Line, Remark

_PLACES_SHOWN = 3


@click.command("import")
@click.argument("kind", type=click.Choice(["spamassassin", "rspamd"]))
@click.argument("path", type=click.Path(exists=True, path_type=Path))
@click.option("--for", "recipient", default="", metavar="ADDRESS", help="For one recipient alone.")
@click.option(
    "--unverified", is_flag=True, help="Take allowed senders at their word, as the old filter did."
)
@click.option("--dry-run", is_flag=True, help="Only say what would change.")
@options.site_options
def import_(kind: str, path: Path, recipient: str, unverified: bool, dry_run: bool) -> None:
    """Carry lists, thresholds, trusted networks and simple rules over into the policy.

    PATH is a file, or a folder such as /etc/spamassassin or /etc/rspamd. Every line that cannot be
    carried is listed. Running it again adds only what is new.
    """
    site = options.current_site()
    written, changed, left = site.carry_over(kind, path, recipient, unverified, not dry_run)
    _section("Carried, with a difference", _grouped(changed))
    _section("Not carried", (f"{line}: {_quoted(line)}{why}" for line, why in left))
    _section(f"{'Would go' if dry_run else 'Written'} into {site.policy_file}", written.changes)
    _section("Look again at", written.warnings)
    if not written.changes:
        click.echo(f"Nothing new for {site.policy_file}.")
    lines = len({remark.line for remark in left})
    click.echo(f"Already in the policy: {written.present}. Lines not carried: {lines}.")


def _section(title: str, lines: Iterable[str]) -> None:
    if shown := [f"  {printable(line)}" for line in lines]:
        click.echo("\n".join([f"{title}:", *shown, ""]))


def _quoted(line: "Line") -> str:
    return line.text and f"`{line.text[:100]}`: "


def _grouped(remarks: "list[Remark]") -> Iterable[str]:
    """An entry that now covers more is always named."""
    places = defaultdict(list)
    for line, text in remarks:
        if text.startswith("WIDER"):
            yield f"{line}: {_quoted(line)}{text}"
        else:
            places[text].append(str(line))
    for text, lines in places.items():
        more = len(lines) - _PLACES_SHOWN
        yield f"{text} ({'; '.join(lines[:_PLACES_SHOWN])}{f'; {more:,} more' * (more > 0)})"
