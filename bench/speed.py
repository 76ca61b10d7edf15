"""CPU, delay and memory over the milter protocol, beside Rspamd in the same run."""

import random
import re
import shutil
import smtplib
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import islice

import click
import numpy as np

from bench.accuracy import LABELS
from bench.common import CORPORA, files, messages, print_table, train
from bench.first_day import STARTERS, blind_starter
from bench.peers import Rspamd, version
from postsift.engine.mail.attachments.limits import IDLE_SECONDS
from postsift.engine.mail.mailboxes import read_paths
from postsift.engine.mail.message import read_message
from postsift.engine.site import Site
from postsift.engine.state import StateFolder
from postsift.engine.store.databases import Databases
from postsift.milter.client import MilterClient
from tests.rigs.common import cpu_seconds, free_port, open_folder, postsift, pss_megabytes
from tests.rigs.daemon import Daemon
from tests.rigs.mtas import Postfix

SETS = ("honeypot", "household/test", "modern/test", "spamassassin/test")
WITH_FILES = "with attachments"
CONNECTIONS = (1, 4, 16)
CORRECTIONS = 10_000
MOST_OF_A_SET, A_TURN = 1000, 250
LINE_END = re.compile(rb"\r?\n")


def timed(server, mail, connections):
    """Seconds of the server's CPU, and each message's delay."""

    def send(raw):
        started = time.perf_counter()
        with MilterClient(server.address.connect(60)) as client:
            client.connect("203.0.113.9")
            client.helo("mail.sender.test")
            client.mail("a@sender.test")
            client.rcpt("inbox@example.org")
            outcome = client.send_message(raw, "BENCH")
        assert "SCAN_FAILED" not in str(outcome.header("X-Spam-Status"))
        return time.perf_counter() - started

    before = cpu_seconds(server.process.pid)
    with ThreadPoolExecutor(connections) as pool:
        delays = list(pool.map(send, mail))
    time.sleep(0.3)  # for what is written behind the scan
    return cpu_seconds(server.process.pid) - before, delays


def in_turns(servers, mail, connections):
    """For each server, ms of CPU a message and the 99th percentile of the delay.

    They take turns, so that a busy moment of the machine hits all alike.
    """
    turns = [
        [timed(server, mail[start : start + A_TURN], connections) for server in servers]
        for start in range(0, len(mail), A_TURN)
    ]
    for own in zip(*turns, strict=True):
        seconds, delays = zip(*own, strict=True)
        yield 1000 * sum(seconds) / len(mail), 1000 * np.quantile(np.concatenate(delays), 0.99)


def replay(server, mail, connections):
    seconds, delays = timed(server, mail, connections)
    return 1000 * seconds / len(mail), 1000 * np.quantile(delays, 0.99)


def compared(values):
    theirs, *ours = values
    return [f"{theirs:.2f}", *(f"{each:.2f} (1/{theirs / each:.1f})" for each in ours)]


def mail_sets(corpora):
    """Each set whole, and then the mail of all of them that has attachments."""
    sets = {}
    for name in SETS:
        mail = messages(corpora / name)
        sets[name.removesuffix("/test")] = random.Random(0).sample(mail, len(mail))
    rest = (raw for mail in sets.values() for raw in mail[MOST_OF_A_SET:])
    with_files = [raw for raw in rest if read_message(raw).attachments]
    return {name: mail[:MOST_OF_A_SET] for name, mail in sets.items()} | {WITH_FILES: with_files}


def prepare(folder, starter, corpora):
    """One state with the starter alone, and one with a trained model and corrections."""
    for name in ("new", "taught"):
        state = StateFolder(folder / name / "state")
        state.folder.mkdir(parents=True)
        shutil.chown(state.folder, 65534)
        copy = state.add_model(lambda to: shutil.copytree(starter, to, dirs_exist_ok=True))
        state.use_models([copy])
    train(state.folder, *(files(corpora / "spamassassin/train", label) for label in LABELS))
    postsift("model", "use", max(state.model_names()), f"--state={state.folder}")
    learning = Site(Databases(state)).learning
    spam = read_paths(files(corpora / "modern/train", "spam"))
    learning.learn(learning.lessons_in(islice(spam, CORRECTIONS)), True)


@contextmanager
def started(folder, warm_up, listen=None):
    """Anew for each replay, so that no cache has seen the mail."""
    with Daemon(folder, listen=listen or f"inet:127.0.0.1:{free_port()}", workers=2) as daemon:
        timed(daemon, warm_up, 4)
        yield daemon


def through_postfix(folder, rspamd, sets, warm_up):
    """As in service: several messages on a connection, and for postsift a unix socket."""

    def seconds(server, postfix, mail):
        before = cpu_seconds(server.process.pid)
        with postfix.smtp() as smtp:
            for raw in mail:
                with suppress(smtplib.SMTPResponseException):
                    smtp.sendmail("a@sender.test", "inbox@example.org", LINE_END.sub(b"\r\n", raw))
        time.sleep(0.3)
        return cpu_seconds(server.process.pid) - before

    (folder / "theirs").mkdir()
    Postfix.socket_in(folder / "theirs")
    with (
        started(folder / "new", warm_up, Postfix.socket_in(folder / "new")) as new,
        Postfix(folder / "theirs", rspamd.address, "tempfail") as before_rspamd,
        Postfix(folder / "new", new.address, "tempfail") as before_new,
    ):
        for name, mail in list(sets.items())[: len(SETS)]:
            turns = [mail[start : start + A_TURN] for start in range(0, len(mail), A_TURN)]
            pairs = (rspamd, before_rspamd), (new, before_new)
            used = np.sum([[seconds(*pair, turn) for pair in pairs] for turn in turns], axis=0)
            yield [name, *compared(1000 * used / len(mail))]


def megabytes_of(servers):
    """At once, and when the processes that opened attachments have ended."""
    at_once = [pss_megabytes(server.process.pid) for server in servers]
    time.sleep(IDLE_SECONDS + 1)
    later = [pss_megabytes(server.process.pid) for server in servers]
    return [f"{first:.0f}, then {then:.0f}" for first, then in zip(at_once, later, strict=True)]


@click.command()
@CORPORA
@STARTERS
def main(corpora, starters):
    sets, cpu_rows, delay_rows, memory = mail_sets(corpora), [], [], []
    warm_up = random.Random(0).sample(messages(corpora / "modern/train"), 300)
    with open_folder() as folder, Rspamd(folder, workers=2) as rspamd:
        prepare(folder, starters / blind_starter(corpora, starters).name, corpora)
        rspamd.learn(*(messages(corpora / "spamassassin/train", label) for label in LABELS))
        for connections in CONNECTIONS:
            with (
                started(folder / "new", warm_up) as new,
                started(folder / "taught", warm_up) as taught,
            ):
                servers = rspamd, new, taught
                timed(rspamd, warm_up, 4)
                for name, mail in sets.items():
                    cpu, delay = zip(*in_turns(servers, mail, connections), strict=True)
                    cpu_rows.append([name, connections, *compared(cpu)])
                    delay_rows += [[name, *compared(delay)]] * (connections == 1)
                memory.append([connections, *megabytes_of(servers)])
        postfix_rows = list(through_postfix(folder, rspamd, sets, warm_up))
    header = [f"Rspamd {version('rspamd')}", "postsift", "Trained and corrected"]
    cpu_rows.sort(key=lambda row: list(sets).index(row[0]))
    print_table(["CPU a message, ms", "Connections", *header], cpu_rows)
    print_table(["Through Postfix, ms", *header[:2]], postfix_rows)
    print_table(["99th percentile, ms", *header], delay_rows)
    print_table(["PSS in MB, after so many connections", *header], memory)


if __name__ == "__main__":
    main()
