"""`evaluate --online` on modern/test, with a starter that has not seen it."""

import json
import shutil

import click

from bench.common import CORPORA, DEFAULT_POLICY, files, print_table
from bench.first_day import STARTERS, blind_starter
from postsift.engine.state import StateFolder
from tests.rigs.common import open_folder, postsift

REPLAY = ["--online", "--shuffle", "--learn-share=0.5", "--corrections=100", "--json"]


@click.command()
@CORPORA
@STARTERS
def main(corpora, starters):
    mail = [
        f"--{label}={path}"
        for label in ("ham", "spam")
        for path in files(corpora / "modern/test", label)
    ]

    def mistakes(*options):
        lines = postsift("evaluate", *REPLAY, *mail, DEFAULT_POLICY, f"--state={folder}", *options)
        costs = (cost for line in lines.splitlines() for cost in json.loads(line)["thresholds"])
        return [f"{c['spam_missed']}, {c['ham_flagged']}" for c in costs if c["points"] == 5]

    with open_folder() as folder:
        source, state = starters / blind_starter(corpora, starters).name, StateFolder(folder)
        state.use_models(
            [state.add_model(lambda to: shutil.copytree(source, to, dirs_exist_ok=True))]
        )
        rows = (
            [seed, *mistakes(f"--seed={seed}"), mistakes(f"--seed={seed}", "--wrong-share=0.05")[1]]
            for seed in range(3)
        )
        print_table(["Seed", "Starter alone", "With corrections", "With 5% of them wrong"], rows)


if __name__ == "__main__":
    main()
