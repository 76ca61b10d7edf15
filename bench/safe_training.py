"""What a model that builds on the starter does to good mail that its training set lacks."""

import random

import click
import numpy as np

from bench.accuracy import LABELS, NAMES
from bench.common import CORPORA, messages, print_table
from bench.first_day import STARTERS, blind_starter, points, trained_on
from postsift.engine.content.model import TAG_POINTS
from postsift.engine.mail.message import read_head
from postsift.engine.training.examples import date_of
from postsift.engine.training.splits import time_order

NARROW = ((300, 200), (20, 400), (300, 10), (0, 200))
FIRST = (200, 2000, 10_000)
LATER_SPAM = 1000


def flagged(model, mail):
    return int((points(model, mail) >= TAG_POINTS).sum())


def change(starter, model, mail, digits):
    return " to ".join(f"{flagged(m, mail) / len(mail):.{digits}%}" for m in (starter, model))


def on_list_ham(corpora, starter):
    test = corpora / "modern/test"
    other = messages(corpora / "household/test", "ham")
    other += [
        raw for kind in ("news", "template", "trans") for raw in messages(test, f"{kind}*ham")
    ]
    sources = {
        "Nazario's phishing": messages(corpora / "modern/train", "phishing-*spam"),
        "the honeypot": messages(corpora / "honeypot"),
    }
    lists, before = messages(test, "list-*ham"), flagged(starter, other)
    for name, spam in sources.items():
        spam = random.Random(0).sample(spam, len(spam))
        for hams, spams in NARROW:
            labelled = [(raw, False) for raw in random.Random(0).sample(lists, hams)]
            model = trained_on(starter, labelled + [(raw, True) for raw in spam[:spams]])
            good = f"{before} to {flagged(model, other)} of {len(other)}"
            yield [f"{hams} + {spams} of {name}", good, change(starter, model, spam[400:], 0)]


def in_order(corpus):
    """By delivery. Enron has no dates, and its six mailboxes follow each other."""
    parts = ("train",) if corpus.name == "enron" else ("train", "test")
    classes = [[raw for p in parts for raw in messages(corpus / p, label)] for label in LABELS]
    mail = [
        (raw, is_spam) for is_spam, each in zip((False, True), classes, strict=True) for raw in each
    ]
    if corpus.name == "enron":
        order = np.concatenate([np.linspace(0, 1, len(each)) for each in classes]).argsort()
    else:
        order = time_order([date_of(read_head(raw)) for raw, _ in mail])
    return [mail[n] for n in order]


def on_the_first(corpus, starter):
    mail = in_order(corpus)
    for count in (count for count in FIRST if count < len(mail)):
        model = trained_on(starter, mail[:count], has_old_mail=False)
        ham, spam = ([raw for raw, is_spam in mail[count:] if is_spam == n] for n in (0, 1))
        spam = spam[:: len(spam) // LATER_SPAM or 1]
        learnt = f"{count} of {corpus.name}, {sum(not is_spam for _, is_spam in mail[:count])} ham"
        yield [learnt, change(starter, model, ham, 2), change(starter, model, spam, 0)]


@click.command()
@CORPORA
@STARTERS
@click.option("--only", type=click.Choice(["lists", "time"]))
def main(corpora, starters, only):
    """Each cell goes from the starter to the new model, whether or not that would go live."""
    if only != "time":
        rows = on_list_ham(corpora, blind_starter(corpora, starters))
        print_table(["List ham + spam", "Other ham flagged", "More of that spam caught"], rows)
    if only != "lists":
        for title, without in (("no old corpus", NAMES), ("the other two", NAMES[:1])):
            starter = blind_starter(corpora, starters, without)
            rows = (row for name in without[:2] for row in on_the_first(corpora / name, starter))
            header = [f"With a starter of {title}, the first", "Later ham flagged"]
            print_table([*header, "Later spam caught"], rows)


if __name__ == "__main__":
    main()
