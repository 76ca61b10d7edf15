"""The starter model on mail that it has not seen: alone, and under 200 messages of a site's."""

import random
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from itertools import compress
from pathlib import Path

import click
import numpy as np
import py3langid

from bench.accuracy import LABELS, NAMES
from bench.common import CORPORA, files, messages, print_table
from bench.halves import is_reported
from bench.peers import Bogofilter
from postsift.engine.content import STARTER
from postsift.engine.content.extract import extract
from postsift.engine.content.model_files import load_model
from postsift.engine.content.reference import anchors
from postsift.engine.evaluation.metrics import roc_error
from postsift.engine.mail.message import read_message
from postsift.engine.policy.load import parse_policy
from postsift.engine.scan import scan
from postsift.engine.training.data import TrainingSet
from postsift.engine.training.examples import Labelled, example_of
from postsift.engine.training.on_starter import train_on_starter
from postsift.engine.verdict import Envelope
from tests.rigs.common import NO_DNS, ROOT, open_folder

KINDS = {
    "transactional": "transactional",
    "template": "template",
    "newsletter": "news",
    "list": "list",
}
VERIFIER = '[authentication]\ntrusted_verifier = "recorded.invalid"\n'
LANGUAGES = 6
DRAWS = 3
SITE_MESSAGES = 200
STARTERS = click.option(
    "--starters",
    type=Path,
    default=".cache/starters",
    help="Starters that saw no test mail are built here, unless they are there already.",
)


def blind_starter(corpora, folder, without=()):
    out = folder / "-".join(("without", *without) if without else ("train-only",))
    if not out.exists():
        options = [f"--without=/({'|'.join(without)})/"] if without else []
        subprocess.run(
            [sys.executable, "-m", "starter", corpora, f"--out={out}", *options], check=True
        )
    return load_model(out)


def verdicts(model, mail, is_replayed=True):
    """With DNS off. A replay believes what the collector's server found of SPF, DKIM and DMARC."""
    policy = parse_policy(NO_DNS + VERIFIER * is_replayed, ROOT / "policy.toml")
    return [scan(Envelope("203.0.113.9"), raw, policy, model) for raw in mail]


def points(model, mail, is_replayed=True):
    return np.array([verdict.score for verdict in verdicts(model, mail, is_replayed)])


def error(ham, spam):
    return roc_error(np.concatenate((ham, spam)), np.arange(len(ham) + len(spam)) >= len(ham)).value


def reported_half(mail):
    return list(compress(mail, is_reported(mail)))


def language(raw):
    read = extract(read_message(raw))
    return py3langid.classify(f"{read.subject} {read.text[:300]}")[0]


def honeypot_mail(corpora):
    honeypot = reported_half(messages(corpora / "honeypot"))
    yield "honeypot, reported half", honeypot
    codes = list(map(language, honeypot))
    # zxx stands for no language at all.
    for code, _ in Counter(code for code in codes if code != "zxx").most_common(LANGUAGES):
        yield f"of that, in {code}", [r for r, c in zip(honeypot, codes, strict=True) if c == code]


def household_mail(corpora):
    for label in LABELS:
        mail = messages(corpora / "household/test", label)
        yield f"household {label}", mail
        yield "of that, the reported half", reported_half(mail)


def modern_mail(test):
    yield from ((kind, messages(test, f"{stem}-*ham")) for kind, stem in KINDS.items())
    for label in LABELS:
        yield f"all {label}", (mail := messages(test, label))
        yield "of that, the reported half", reported_half(mail)


def flagged(model, name, mail):
    replayed, plain = verdicts(model, mail), verdicts(model, mail, is_replayed=False)
    counts = [sum(verdict.is_spam for verdict in each) for each in (replayed, plain)]
    return [
        name,
        len(mail),
        *(f"{count} ({count / len(mail):.1%})" for count in counts),
        f"{max(verdict.score for verdict in replayed + plain):.1f}",
        f"{np.mean([verdict.stage == 'lstm' for verdict in replayed]):.1%}",
    ]


class Undecided:
    """An LSTM with no opinion, which leaves unsure mail to the SVM and the signs."""

    def log_odds(self, features):
        return 0.0


def with_and_without_lstm(model, name, ham, spam):
    for tier, each in (("with", model), ("without", replace(model, second=Undecided()))):
        good, bad = points(each, ham), points(each, spam)
        yield [name, tier, f"{error(good, bad):.2f}", f"{(bad >= 5).mean():.1%}", sum(good >= 5)]


def on_the_first_day(model, corpora, languages):
    header = ["Messages", "Flagged", "Without authentication", "Highest score", "Escalated"]
    codes = [path.name.split("-")[-2] for path in files(languages, "ham")]
    honeypot = list(honeypot_mail(corpora))
    # The shipped weights have learnt all other public mail.
    unseen, shipped = (
        [*honeypot, ("all languages", messages(languages, "ham"))],
        load_model(STARTER),
    )
    print_table(["Shipped weights", *header], (flagged(shipped, *each) for each in unseen))
    for title, sets in (
        ("Real inboxes", [*honeypot, *household_mail(corpora)]),
        ("modern/test", modern_mail(corpora / "modern/test")),
        ("Language", ((code, messages(languages, f"-{code}-ham")) for code in codes)),
    ):
        print_table([title, *header], (flagged(model, *each) for each in sets))
    ham, spam = (messages(corpora / "household/test", label) for label in LABELS)
    sets = {
        "real inboxes": (ham, spam + reported_half(messages(corpora / "honeypot"))),
        "modern/test": [messages(corpora / "modern/test", label) for label in LABELS],
    }
    rows = (row for name, mail in sets.items() for row in with_and_without_lstm(model, name, *mail))
    print_table(["Mail", "LSTM", "(1-ROCA)%", "Spam caught", "Ham flagged"], rows)


def trained_on(starter, labelled, has_old_mail=True):
    """As `train` does. The old corpora can be left out of the anchors, to measure on them."""
    examples = [example_of(Labelled("", raw, is_spam)) for raw, is_spam in labelled]
    kept = [each for each in anchors() if has_old_mail or each.kind != "old"]
    signs = np.array([each.signs for each in examples])
    return train_on_starter(TrainingSet.by_time(examples), signs, starter, kept)[0]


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
        model = trained_on(starter, drawn, has_old_mail=False)
        with open_folder() as folder:
            peer = Bogofilter(folder)
            peer.learn(*([raw for raw, is_spam in drawn if is_spam == wanted] for wanted in (0, 1)))
            theirs = np.split(peer.scores(test[0] + test[1]), [len(test[0])])
        errors.append([error(*(points(model, mail) for mail in test)), error(*theirs)])
    return [corpus.name, *(f"{mean:.2f}" for mean in np.mean(errors, axis=0))]


@click.command()
@CORPORA
@STARTERS
@click.option("--extra-mail", type=Path, default=".cache/starter/mail")
@click.option("--small-sites", is_flag=True, help="Also train on 200 messages of each old corpus.")
def main(corpora, starters, extra_mail, small_sites):
    on_the_first_day(blind_starter(corpora, starters), corpora, extra_mail / "test")
    if small_sites:
        starter = blind_starter(corpora, starters, NAMES)
        rows = (on_a_small_site(corpora / name, starter) for name in NAMES)
        print_table([f"{SITE_MESSAGES} messages of", "postsift", "bogofilter"], rows)


if __name__ == "__main__":
    main()
