"""Replays real inboxes through the daemon, corrects the first half, and counts in the second."""

import random
import shutil
import time
from contextlib import contextmanager
from typing import NamedTuple

import click
import numpy as np

from bench.accuracy import LABELS
from bench.common import CORPORA, messages, print_table
from bench.first_day import STARTERS, VERIFIER, blind_starter, reported_half
from bench.peers import Bogofilter, Rspamd
from postsift.engine.mail.mailboxes import Stored
from postsift.engine.site import Site
from postsift.engine.state import StateFolder
from postsift.engine.store.databases import Databases
from tests.rigs.common import open_folder
from tests.rigs.daemon import Daemon, fate

SEEDS = 5
USER, HOSTILE = "inbox@example.org", "mallory@example.org"
# People clear their inbox now and then, not after each message.
AT_ONCE = 5
# Long enough for the history to be written, and for a worker to load a layer.
PAUSE = 0.6
CURVE = (10, 25, 100)
BOGOFILTER_SPAM, RSPAMD_SPAM = 0.99, 6.0


class Habit(NamedTuple):
    name: str
    # Who corrects. Empty for the admin.
    user: str = ""
    wrong_share: float = 0.0
    has_hostile_user: bool = False


BY_ADMIN = Habit("corrected by the admin")
HABITS = (
    BY_ADMIN,
    Habit("corrected by the recipient", USER),
    Habit("by the admin, 5% wrong", wrong_share=0.05),
    Habit("by the recipient, 5% wrong", USER, 0.05),
    Habit("by the admin, beside a hostile user", has_hostile_user=True),
)


def streams(corpora):
    household = [messages(corpora / "household/test", label) for label in LABELS]
    ham = household[0] + reported_half(messages(corpora / "modern/test", "ham"))
    spam = household[1] + reported_half(messages(corpora / "honeypot"))
    for name, most, (good, bad) in (("household", 40, household), ("mixed", 100, (ham, spam))):
        yield name, most, [(raw, False) for raw in good] + [(raw, True) for raw in bad]


def halves(mail, seed):
    shuffled = random.Random(seed).sample(mail, len(mail))
    return shuffled[: len(mail) // 2], shuffled[len(mail) // 2 :]


@contextmanager
def fresh_site(starter):
    with open_folder() as folder:
        state = StateFolder(folder / "state")
        state.folder.mkdir()
        copy = state.add_model(lambda to: shutil.copytree(starter, to, dirs_exist_ok=True))
        state.use_models([copy])
        with Daemon(folder, VERIFIER) as daemon:
            yield daemon, Site(Databases(state), daemon.policy).learning


def is_flagged(daemon, raw):
    return fate(daemon.send(raw, to=(USER,))) != "accept"


def figures(flags, mail):
    """The share of spam caught, the ham flagged, and its share."""
    flags, is_spam = np.array(flags), np.array([label for _, label in mail])
    return flags[is_spam].mean(), flags[~is_spam].sum(), flags[~is_spam].mean()


def teach(learning, labelled, user):
    time.sleep(PAUSE)
    for label in (True, False):
        if stored := [Stored("", raw) for raw, is_spam in labelled if is_spam == label]:
            learning.learn(learning.lessons_in(stored), label, user)
    time.sleep(PAUSE)


def correct(daemon, learning, mail, most, habit):
    """Returns the corrections, and the good mail that passed before the last of them."""
    made, passed, taught, wrong = [], [], 0, 0
    for raw, is_spam in mail:
        if len(made) == most:
            break
        if is_flagged(daemon, raw) != is_spam:
            made.append((raw, is_spam))
        # A wrong correction turns a right verdict around: the kind that does harm.
        elif wrong + 1 <= habit.wrong_share * (len(made) + 1):
            made.append((raw, not is_spam))
            wrong += 1
        elif not is_spam:
            passed.append(raw)
        if len(made) >= taught + AT_ONCE:
            teach(learning, made[taught:], habit.user)
            taught = len(made)
    teach(learning, made[taught:], habit.user)
    if habit.has_hostile_user:
        teach(learning, [(raw, not is_spam) for raw, is_spam in mail[:300]], HOSTILE)
    return made, passed


def replay(starter, mail, seed, most, habit):
    first, second = halves(mail, seed)
    with fresh_site(starter) as (daemon, learning):
        made, passed = correct(daemon, learning, first, most, habit)
        return figures([is_flagged(daemon, raw) for raw, _ in second], second), made, passed


def cells(runs):
    caught, flagged, share = np.array(runs).T
    spread = f"{caught.mean():.1%} ({caught.min():.0%} to {caught.max():.0%})"
    return [spread, f"{flagged.mean():.1f} ({share.mean():.2%}), at most {flagged.max():.0f}"]


def targets(starter, corpora):
    for name, most, mail in streams(corpora):
        # The household needs too few corrections for one in twenty to be wrong.
        habits = HABITS[:2] if name == "household" else HABITS
        for habit, limit in ((Habit("the starter alone"), 0), *((each, most) for each in habits)):
            runs = [replay(starter, mail, seed, limit, habit) for seed in range(SEEDS)]
            count = np.mean([len(made) for _, made, _ in runs])
            yield name, habit.name, f"{count:.0f}", *cells([run[0] for run in runs])


def curve(starter, corpora, rspamd):
    """The peers know no good mail, so they also get what passed while the corrections were made."""
    *_, (_, _, mail) = streams(corpora)
    for most in (0, *CURVE):
        runs = []
        for seed in range(SEEDS):
            ours, made, passed = replay(starter, mail, seed, most, BY_ADMIN)
            ham, spam = ([raw for raw, label in made if label == side] for side in (False, True))
            second = halves(mail, seed)[1]
            unseen = [raw for raw, _ in second]
            rspamd.forget()
            rspamd.learn(ham + passed, spam)
            by_rspamd = np.array(rspamd.scores(unseen)) >= RSPAMD_SPAM
            with open_folder() as folder:
                (peer := Bogofilter(folder)).learn(ham + passed, spam)
                scores = peer.scores(unseen) if most else [0] * len(unseen)
            by_bogofilter = np.array(scores) >= BOGOFILTER_SPAM
            runs.append([ours, figures(by_bogofilter, second), figures(by_rspamd, second)])
        yield most, *(f"{caught:.1%}, {share:.2%}" for caught, _, share in np.mean(runs, axis=0))


@click.command(help=__doc__)
@CORPORA
@STARTERS
@click.option("--curve", "as_curve", is_flag=True, help="Give the learning curve instead.")
def main(corpora, starters, as_curve):
    starter = starters / blind_starter(corpora, starters).name
    if not as_curve:
        header = ["Stream", "How", "Corrections", "Spam caught", "Ham flagged"]
        print_table(header, targets(starter, corpora))
        return
    with open_folder() as folder, Rspamd(folder) as rspamd:
        header = ["Corrections", "postsift", "bogofilter", "Rspamd"]
        print_table(header, curve(starter, corpora, rspamd))


if __name__ == "__main__":
    main()
