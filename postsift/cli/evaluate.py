"""postsift evaluate"""

import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from postsift.cli import options
from postsift.engine.errors import PostsiftError
from postsift.engine.training.methods import METHODS

if TYPE_CHECKING:
    from postsift.engine.evaluation.tables import Summary
    from postsift.engine.evaluation.trials import Split
    from postsift.engine.training.examples import Example

_FOLDS = 5


@click.command()
@options.input_options
@click.option("--test-ham", multiple=True, metavar="PATH", help="Good mail to test on.")
@click.option("--test-spam", multiple=True, metavar="PATH", help="Spam to test on.")
@click.option(
    "--model",
    "names",
    multiple=True,
    metavar="NAME",
    type=click.Choice([*METHODS, "all"], case_sensitive=False),
    help=f"A method to train and test; repeat for more. One of {', '.join(METHODS)}, or all.",
)
@click.option("--by-time", is_flag=True, help="Test on the latest 30% of the mail.")
@click.option("--folds", type=click.IntRange(2, 100), metavar="N", help=f"Default: {_FOLDS}.")
@click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="Seeds any shuffling.")
@click.option("--distinct", is_flag=True, help="Leave out repeated messages.")
@click.option("--online", is_flag=True, help="Replay the mail by date, correcting each mistake.")
@click.option("--shuffle", is_flag=True, help="With --online: in random order instead.")
@click.option(
    "--learn-share",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    metavar="SHARE",
    help="With --online: correct only in this first share, and measure on the rest.",
)
@click.option(
    "--corrections", type=click.IntRange(0), metavar="N", help="With --online: at most N."
)
@click.option(
    "--wrong-share",
    type=click.FloatRange(0, 0.5),
    default=0.0,
    metavar="SHARE",
    help="With --online: this share of the corrections is wrong.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a model.")
@click.option("--report", type=options.FILE, metavar="FILE", help="Also write an HTML page.")
@options.site_options
def evaluate(
    test_ham: tuple[str, ...],
    test_spam: tuple[str, ...],
    names: tuple[str, ...],
    by_time: bool,
    folds: int | None,
    seed: int,
    distinct: bool,
    online: bool,
    shuffle: bool,
    learn_share: float | None,
    corrections: int | None,
    wrong_share: float,
    as_json: bool,
    report: Path | None,
    **given: Any,
) -> None:
    """Measure and compare models on labelled mail. Nothing is changed.

    Without --model, it shows what your policy does with the current model, and what other
    thresholds would cost. With it, each method is trained and then tested: on the test mail, by
    time, or in folds.
    """
    from postsift.cli.progress import progress_bars, require_train_extra
    from postsift.engine.evaluation import trials
    from postsift.engine.evaluation.online import Replay, try_online
    from postsift.engine.files import write_atomically
    from postsift.engine.training.examples import Inputs, checked

    inputs, test_inputs = Inputs(**given), Inputs(test_ham, test_spam)
    if bool(test_inputs) + by_time + bool(folds) > 1:
        raise click.UsageError("give only one of test mail, --by-time and --folds")
    if not names and (by_time or folds or distinct):
        raise click.UsageError("--by-time, --folds and --distinct need a --model to train")
    if online and names:
        raise click.UsageError("--online replays into the current model, and takes no --model")
    if not online and (shuffle or learn_share or corrections is not None or wrong_share):
        raise click.UsageError(
            "--shuffle, --learn-share, --corrections and --wrong-share need --online"
        )
    if not (inputs or (test_inputs and not names)):
        raise click.UsageError("give --ham and --spam, or --table")
    if report and not report.resolve().parent.is_dir():
        raise PostsiftError(f"{report.parent}: no such folder")
    if names or report:
        require_train_extra()
    policy, state = options.current_policy(), options.current_state()
    policy = replace(policy, actions=replace(policy.actions, observe=False))
    in_force = {name: getattr(policy.actions, name) for name in ("tag", "quarantine", "reject")}
    in_force = {name: points for name, points in in_force.items() if points < float("inf")}

    with progress_bars() as track:
        if names:
            tag = policy.actions.subject_prefix.strip()
            examples = checked(track(inputs.read(tag), "reading"))
            if distinct:
                examples = list(
                    {example.extract.identity: example for example in examples}.values()
                )
            tests = list(track(test_inputs.read(tag), "reading test mail")) if test_inputs else []
            setting, splits = _divide(examples, tests, by_time, folds or _FOLDS, seed)
            chosen = METHODS if "all" in names else dict.fromkeys(names)
            done = [trials.try_method(name, examples + tests, splits, track) for name in chosen]
        elif online:
            model, replay = (
                state.load_model(),
                Replay(shuffle, seed, learn_share, corrections, wrong_share),
            )
            done = try_online(
                list((test_inputs or inputs).messages()), replay, policy, model, track
            )
            setting = (
                f"The model {model.name}, alone and corrected, on {_counts(done[0].examples)}."
            )
        else:
            model, mail = state.load_model(), (test_inputs or inputs).messages()
            done = [
                trials.try_current(
                    track(mail, "scanning"), policy, model, options.current_site().feedback
                )
            ]
            setting = f"The current model, {model.name}, on {_counts(done[0].examples)}."
            learnt = {each.extract.identity for each in options.current_site().models.learnt_mail()}
            if seen := sum(example.extract.identity in learnt for example in done[0].examples):
                done[0].notes.append(
                    f"{seen} of these were training mail, which flatters the figures"
                )

    for trial in done:
        trial.apply(in_force)
    summaries = [trial.summary(in_force) for trial in done]
    if as_json:
        click.echo("\n".join(map(json.dumps, summaries)))
    else:
        _print(setting, summaries)
    if report:
        from postsift.engine.evaluation.report import report as page

        text = page(setting, done, summaries, state.load_model(), in_force)
        # It quotes mail, so only its owner may read it.
        write_atomically(report, text.encode(errors="replace"), 0o600, inherit_owner=False)


def _divide(
    examples: list["Example"], tests: list["Example"], by_time: bool, folds: int, seed: int
) -> tuple[str, list["Split"]]:
    from postsift.engine.evaluation import trials

    if tests:
        setting = f"Trained on {_counts(examples)}, tested on {_counts(tests)}."
        return setting, trials.given_split(examples + tests, len(examples))
    if by_time:
        return f"{_counts(examples)}, tested on the latest 30%.", trials.time_split(examples)
    return f"{_counts(examples)}, in {folds} folds.", trials.fold_splits(examples, folds, seed)


def _counts(examples: list["Example"]) -> str:
    spam = sum(example.is_spam for example in examples)
    return f"{len(examples)} messages ({len(examples) - spam} ham, {spam} spam)"


def _print(setting: str, summaries: list["Summary"]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    from postsift.engine.evaluation.tables import notes, tables

    console = Console(markup=False, highlight=False)
    console.width = console.width if console.is_terminal else 120
    click.echo(setting)
    for title, header, rows in tables(summaries):
        columns = (Column(name, justify="right" if n else "left") for n, name in enumerate(header))
        table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for row in rows:
            table.add_row(*row)
        click.echo(f"\n{title}")
        console.print(table)
    for note in notes(summaries):
        click.echo(f"\nNote: {note}.")
