"""CPU, delay and memory over the milter protocol, beside Rspamd in the same run."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import numpy as np

from bench.common import CORPORA, messages, print_table
from bench.peers import Rspamd, version
from postsift.engine.content.model_files import STARTER, load_model
from postsift.engine.feedback.lesson import read_lesson
from postsift.engine.state import StateFolder
from postsift.engine.store.corrections import learn
from postsift.engine.store.databases import Databases
from postsift.milter.client import MilterClient
from tests.rigs.common import cpu_seconds, free_port, open_folder, pss_megabytes
from tests.rigs.daemon import Daemon

ROUNDS = 3
CORRECTIONS = 10_000


def replay(server, mail, connections):
    """Milliseconds of the server's CPU a message, and the 99th percentile of the delay."""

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
    used = cpu_seconds(server.process.pid) - before
    return 1000 * used / len(mail), 1000 * np.quantile(delays, 0.99)


def compared(values):
    theirs, *ours = values
    return [f"{theirs:.2f}", *(f"{each:.2f} (1/{theirs / each:.1f})" for each in ours)]


def teach(daemon, spam):
    lessons = list({each.digest: each for each in (read_lesson(raw, "") for raw in spam)}.values())
    with Databases(StateFolder(daemon.state)).site() as database:
        assert learn(database, lessons[:CORRECTIONS], "", True, load_model(STARTER)) == CORRECTIONS


@click.command()
@CORPORA
@click.argument("rspamd_script", type=click.Path(exists=True, path_type=Path, resolve_path=True))
def main(corpora, rspamd_script):
    sets = {name: messages(corpora / name / "test") for name in ("spamassassin", "modern")}
    training = corpora / "spamassassin/train"
    with (
        open_folder() as folder,
        Rspamd(folder, rspamd_script, workers=2) as rspamd,
        Daemon(folder / "a", listen=f"inet:127.0.0.1:{free_port()}", workers=2) as ours,
        Daemon(folder / "b", listen=f"inet:127.0.0.1:{free_port()}", workers=2) as taught,
    ):
        teach(taught, messages(corpora / "modern/train", "spam") + messages(training, "spam"))
        rspamd.learn(messages(training, "ham"), messages(training, "spam"))

        def row(name, connections):
            # In turns, so that a busy moment of the machine hits all alike.
            rounds = [
                [replay(server, sets[name], connections) for server in (rspamd, ours, taught)]
                for _ in range(ROUNDS)
            ]
            cpu, delay = np.median(rounds, axis=0).T
            cells = [compared(values) for values in ((cpu, delay) if connections == 1 else (cpu,))]
            return [[name, connections, *each] for each in cells]

        rows = [row(name, connections) for name in sets for connections in (1, 4)]
        header = [
            "Connections",
            f"Rspamd {version('rspamd')}",
            "postsift",
            f"With {CORRECTIONS:,} corrections",
        ]
        print_table(["CPU a message, ms", *header], (pair[0] for pair in rows))
        print_table(["99th percentile, ms", *header], (pair[1] for pair in rows if pair[1:]))
        print(f"Rspamd with two workers: {pss_megabytes(rspamd.process.pid):.0f} MB (PSS)")
    for workers in (1, 2, 4):
        with open_folder() as folder, Daemon(folder, workers=workers) as ours:
            replay(ours, sets["spamassassin"] + sets["modern"], 4)
            print(
                f"postsift with {workers} workers: {pss_megabytes(ours.process.pid):.0f} MB (PSS)"
            )


if __name__ == "__main__":
    main()
