"""The three papers' experiments, with our methods. `sms` also redraws its plot in docs/."""

import base64
import json
import random
import re

import click
import numpy as np

from bench.accuracy import LABELS
from bench.common import CORPORA, DEFAULT_POLICY, files, print_table
from postsift.engine.evaluation.trials import try_method
from postsift.engine.training.examples import Inputs
from tests.rigs.common import ROOT, open_folder, postsift

SMS = "nb rf nb-forest svm-linear svm-poly svm-rbf svm-sigmoid lstm a-lstm fast cascade".split()
MANIFOLDS = "svm-rbf lsa-svm online-svm lep-svm lep-svm-struct isomap-svm lle-svm lpp-svm".split()


def evaluate(models, *options):
    names = [f"--model={name}" for name in models]
    return map(
        json.loads, postsift("evaluate", "--json", DEFAULT_POLICY, *names, *options).splitlines()
    )


def sms(corpora):
    table = f"--table={corpora}/sms/spam.csv"
    with open_folder() as folder:
        runs = [evaluate(SMS, table, f"--report={folder}/page"), evaluate(SMS, table, "--distinct")]
        first_picture = re.search(r'base64,([^"]+)', (folder / "page").read_text())[1]
    (ROOT / "docs/sms-trade-off.png").write_bytes(base64.b64decode(first_picture))
    rows = (
        [pair[0]["model"], *(f"{run['accuracy']:.2%}" for run in pair)]
        for pair in zip(*runs, strict=True)
    )
    print_table(["Model", "All rows", "Without repeats"], rows)


def manifolds(corpora):
    def run(name):
        parts = (("", "train"), ("test-", "test"))
        mail = [
            f"--{p}{label}={files(corpora / name / part, label)[0]}"
            for p, part in parts
            for label in LABELS
        ]
        for found in evaluate(MANIFOLDS, *mail):
            reduction = f"{found['reduction_seconds']:.2f}" if found["reduction_seconds"] else "-"
            yield (
                f"{found['accuracy']:.1%}",
                reduction,
                f"{found['train_seconds']:.1f}",
                f"{found['ms_per_message']:.2f}",
            )

    for name in ("enron", "genspam"):
        rows = ([model, *cells] for model, cells in zip(MANIFOLDS, run(name), strict=True))
        print_table([name, "Accuracy", "Reduction, s", "Training, s", "A message, ms"], rows)


def small_groups(corpora):
    """Three groups of 25 ham and 25 spam; in each, ten random draws of 10 to test."""
    chance = random.Random(0)
    mail = list(Inputs(*(files(corpora / "spamassassin/train", label) for label in LABELS)).read())
    ham, spam = (chance.sample([e for e in mail if e.is_spam == label], 75) for label in (0, 1))
    rows = []
    for group in range(3):
        orders = [np.array(chance.sample(range(50), 50)) for _ in range(10)]
        trial = try_method("nb", ham[group::3] + spam[group::3], [(o[10:], o[:10]) for o in orders])
        rows.append([group + 1, f"{np.mean(trial.arrays()[1] != trial.says_spam):.2f}"])
    print_table(["Group", "Error rate"], rows)


@click.command()
@CORPORA
@click.argument("parts", nargs=-1, type=click.Choice(["sms", "manifolds", "small_groups"]))
def main(corpora, parts):
    for experiment in (sms, manifolds, small_groups):
        if not parts or experiment.__name__ in parts:
            experiment(corpora)


if __name__ == "__main__":
    main()
