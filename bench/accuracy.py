"""Trains and scores postsift and its peers on the same splits. No network check is on."""

import os
import subprocess
import time

import click
import numpy as np

from bench.common import CORPORA, DEFAULT_POLICY, check, files, messages, print_table
from bench.peers import Bogofilter, Rspamd, SpamAssassin, version
from postsift.engine.evaluation.metrics import caught, roc_error
from tests.rigs.common import POSTSIFT, open_folder

NAMES = ("spamassassin", "enron", "genspam")
LABELS = ("ham", "spam")


def cell(scores, is_spam):
    missed = 1 - caught(np.array(scores), is_spam, 0.01).value
    return f"{roc_error(np.array(scores), is_spam).value:.3f}, {missed:.1%}"


def train_measured(state, corpus):
    inputs = [f"--{label}={path}" for label in LABELS for path in files(corpus / "train", label)]
    command = [*POSTSIFT, "train", "--no-starter", f"--state={state}", DEFAULT_POLICY, *inputs]
    started = time.monotonic()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return f"{time.monotonic() - started:.0f} s, {usage.ru_maxrss / 1e6:.1f} GB"


def measure_postsift(corpus):
    with open_folder() as state:
        cost = train_measured(state, corpus)
        ham, spam = (check(state, files(corpus / "test", label)) for label in LABELS)
    scores = np.array([found["score"] for found in ham + spam])
    is_spam = np.arange(len(scores)) >= len(ham)
    details = [
        f"{np.mean([found['stage'] == 'lstm' for found in ham + spam]):.1%}",
        f"{np.mean(scores[~is_spam] >= 5):.2%}",
        f"{np.mean(scores[is_spam] >= 5):.1%}",
        int((scores[~is_spam] >= 15).sum()),
        cost,
    ]
    return cell(scores, is_spam), [corpus.name, *details]


def measure_peer(start, corpus):
    ham, spam = (messages(corpus / "test", label) for label in LABELS)
    with open_folder() as folder, start(folder) as peer:
        peer.learn(*(messages(corpus / "train", label) for label in LABELS))
        return cell(peer.scores(ham + spam), np.arange(len(ham + spam)) >= len(ham))


@click.command()
@CORPORA
@click.option("--only", multiple=True, help="postsift, bogofilter, spamassassin or rspamd")
def main(corpora, only):
    """Cells are (1-ROCA)%, then the spam missed when 1% of ham is flagged."""
    peers = {
        "bogofilter": Bogofilter,
        "spamassassin": SpamAssassin,
        "rspamd": Rspamd,
    }
    rows = []
    if not only or "postsift" in only:
        cells, details = zip(*(measure_postsift(corpora / name) for name in NAMES), strict=True)
        header = ["Escalated", "Ham at 5 points", "Spam at 5 points", "Ham at 15", "Training"]
        print_table(["Corpus", *header], details)
        rows.append(["postsift", *cells])
    for program, start in peers.items():
        if not only or program in only:
            cells = [measure_peer(start, corpora / name) for name in NAMES]
            rows.append([f"{program} {version(program)}", *cells])
    print_table(["Filter", *NAMES], rows)


if __name__ == "__main__":
    main()
