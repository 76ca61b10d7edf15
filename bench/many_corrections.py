"""What 100,000 corrections by 1,000 users cost in memory, CPU and the delay of one more."""

import random
import time

import click
import numpy as np
from msgspec import structs

from bench.common import CORPORA, messages, print_table
from bench.speed import replay
from postsift.engine.checks.corrections import quorum_of
from postsift.engine.content import STARTER
from postsift.engine.content.model_files import load_model
from postsift.engine.settings.policy import Policy
from postsift.engine.state import StateFolder
from postsift.engine.store import corrections, layers
from postsift.engine.store.databases import Databases
from postsift.engine.store.examining import examined
from postsift.sockets import Address
from tests.rigs.common import free_port, open_folder, pss_megabytes, wait_for
from tests.rigs.daemon import Daemon

USERS, EACH, BY_ADMIN = 1000, 100, 1000
USER = "inbox@example.org"


def reworded(lesson, chance):
    """Another copy of the same campaign."""
    words = [
        str(chance.random())[2:7] if chance.random() < 0.05 else w
        for w in lesson.extract.text.split()
    ]
    return structs.replace(lesson, extract=structs.replace(lesson.extract, text=" ".join(words)))


def fill(state, spam):
    model, chance = load_model(STARTER), random.Random(0)
    lessons = [examined(raw, Policy(), model).lesson for raw in spam]
    users = [*(f"user{number}@example.org" for number in range(1, USERS)), USER]
    with Databases(StateFolder(state)).site() as database:
        corrections.learn(database, chance.sample(lessons, BY_ADMIN), "", True, model)
        for user in users:
            own = [reworded(each, chance) for each in chance.sample(lessons, EACH)]
            corrections.learn(database, own, user, True, model)
        started = time.monotonic()
        fitted = len(list(layers.refit_stale(database, quorum_of(Policy()))))
    print(f"Fitting all {fitted} layers took {time.monotonic() - started:.0f} s\n")


def delays(daemon, spamd, raw):
    """Until a TELL decides its own message, and until the user's layer has been stored."""
    head = f"TELL SPAMC/1.5\r\nMessage-class: spam\r\nSet: local\r\nUser: {USER}\r\n"
    started = time.monotonic()
    with spamd.connect(20) as connection:
        connection.sendall(f"{head}Content-length: {len(raw)}\r\n\r\n".encode() + raw)
        assert b"DidSet" in connection.makefile("rb").read()
    wait_for(lambda: "LEARNED_SPAM" in str(daemon.send(raw).header("X-Spam-Status")))
    decided = time.monotonic() - started
    with Databases(StateFolder(daemon.state)).site() as database:
        wait_for(lambda: layers.are_fitted_to(database, layers.last_change(database)))
    return decided, time.monotonic() - started


@click.command(help=__doc__)
@CORPORA
def main(corpora):
    spam, mail = messages(corpora / "modern/train", "spam"), messages(corpora / "modern/test")
    random.Random(0).shuffle(mail)
    rows = []
    for name in ("None", f"{USERS * EACH:,}"):
        with open_folder() as folder:
            with Daemon(folder):
                pass  # it makes the state folder its own
            if name != "None":
                fill(folder / "state", spam)
            spamd = Address(None, "127.0.0.1", free_port())
            with Daemon(folder, "", f"--spamd=127.0.0.1:{spamd.port}", workers=2) as daemon:
                cpu = np.median([replay(daemon, mail[start::3], 1)[0] for start in range(3)])
                memory = pss_megabytes(daemon.process.pid)
                waits = np.max([delays(daemon, spamd, raw) for raw in mail[:10]], axis=0)
            rows.append([name, f"{cpu:.2f}", f"{memory:.0f}", *(f"{each:.1f}" for each in waits)])
    header = ["CPU a message, ms", "PSS, MB", "One more is in force, s", "Its layers are fitted, s"]
    print_table(["Corrections", *header], rows)


if __name__ == "__main__":
    main()
