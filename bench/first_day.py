"""The starter model on mail that it has not seen: alone, and under 200 messages of a site's."""

import random
import subprocess
import sys
from pathlib import Path

import click
import numpy as np

from bench.accuracy import LABELS, NAMES
from bench.common import CORPORA, files, messages, print_table
from bench.peers import Bogofilter
from postsift.engine.content.extract import extract
from postsift.engine.content.model_files import load_model
from postsift.engine.evaluation.metrics import roc_error
from postsift.engine.mail.message import read_message
from postsift.engine.scan import scan
from postsift.engine.settings.policy import Policy
from postsift.engine.training.cascade import train_cascade
from postsift.engine.training.data import TrainingSet
from postsift.engine.training.examples import Example, date_of
from postsift.engine.verdict import Envelope
from tests.rigs.common import open_folder

KINDS = {
    "transactional": "transactional",
    "template": "template",
    "newsletter": "news",
    "list": "list",
}
DRAWS = 3
SITE_MESSAGES = 200
STARTERS = click.option(
    "--starters",
    type=Path,
    default=".cache/starters",
    help="Starters that saw no test mail are built here, unless they are there already.",
)


def blind_starter(corpora, folder, without=None):
    out = folder / (f"without-{without}" if without else "train-only")
    if not out.exists():
        options = [f"--without=/{without}/"] if without else []
        subprocess.run(
            [sys.executable, "-m", "starter", corpora, f"--out={out}", *options], check=True
        )
    return load_model(out)


def points(model, mail):
    policy = Policy()
    return np.array([scan(Envelope(), raw, policy, model).score for raw in mail])


def error(ham, spam):
    return roc_error(np.concatenate((ham, spam)), np.arange(len(ham) + len(spam)) >= len(ham)).value


def flagged(name, scores):
    return [
        name,
        len(scores),
        int((scores >= 5).sum()),
        f"{np.mean(scores >= 5):.2%}",
        f"{scores.max():.1f}",
    ]


def on_modern_mail(model, test, languages):
    ham = {kind: points(model, messages(test, f"{stem}-*ham")) for kind, stem in KINDS.items()}
    all_ham, spam = np.concatenate(list(ham.values())), points(model, messages(test, "spam"))
    rows = [flagged(*pair) for pair in (*ham.items(), ("all ham", all_ham), ("spam", spam))]
    header = ["Messages", "Flagged", "Share", "Highest score"]
    print_table(["Kind", *header], rows)
    print(f"(1-ROCA)%: {error(all_ham, spam):.2f}\n")
    codes = [path.name.split("-")[-2] for path in files(languages, "ham")]
    rows = (flagged(code, points(model, messages(languages, f"-{code}-ham"))) for code in codes)
    print_table(["Language", *header], rows)


def on_a_small_site(corpus, starter):
    labelled = [
        (raw, label == "spam") for label in LABELS for raw in messages(corpus / "train", label)
    ]
    test = [messages(corpus / "test", label) for label in LABELS]
    errors = []
    for seed in range(DRAWS):
        drawn = [
            labelled[n]
            for n in sorted(random.Random(seed).sample(range(len(labelled)), SITE_MESSAGES))
        ]
        read = [(read_message(raw), is_spam) for raw, is_spam in drawn]
        examples = [Example(extract(each), is_spam, date_of(each.head)) for each, is_spam in read]
        model = train_cascade(TrainingSet.by_time(examples), starter)
        with open_folder() as folder:
            peer = Bogofilter(folder)
            peer.learn(*([raw for raw, is_spam in drawn if is_spam == wanted] for wanted in (0, 1)))
            theirs = np.split(peer.scores(test[0] + test[1]), [len(test[0])])
        errors.append([error(*(points(model, mail) for mail in test)), error(*theirs)])
    return [corpus.name, *(f"{mean:.2f}" for mean in np.mean(errors, axis=0))]


@click.command()
@CORPORA
@STARTERS
@click.option("--extra-ham", type=Path, default=".cache/extra-ham")
def main(corpora, starters, extra_ham):
    on_modern_mail(blind_starter(corpora, starters), corpora / "modern/test", extra_ham / "test")
    rows = (on_a_small_site(corpora / n, blind_starter(corpora, starters, n)) for n in NAMES)
    print_table([f"{SITE_MESSAGES} messages of", "postsift", "bogofilter"], rows)


if __name__ == "__main__":
    main()
