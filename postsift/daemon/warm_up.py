"""Loads, before the fork, all that a scan loads on first use, so that workers share it."""

import importlib
from contextlib import suppress

from postsift.daemon.reloader import Reloader
from postsift.engine.content.extract import extract
from postsift.engine.content.features import features
from postsift.engine.lists import load_all
from postsift.engine.mail.message import read_message
from postsift.engine.store import counters
from postsift.engine.store.catching_up import caught_up
from postsift.engine.store.schema import START

_SAMPLE = "From: a@example.org\nContent-Type: text/html\n\n<p>wаrm up</p>".encode()


def warm_up(reloader: Reloader) -> None:
    sample = features(extract(read_message(_SAMPLE)))
    reloader.model.score(sample)
    reloader.model.second.read(sample.sequence)
    load_all()
    # The workers will try again, and report what fails. No connection may cross the fork.
    with suppress(Exception), reloader.databases.local_to_read(patience=0.2) as database:
        reloader.take(caught_up(reloader.feedback, database))
        reloader.counters.drop_expired()
        counters.exchange(database, reloader.counters, reloader.policy.host, START)
    if reloader.policy.dns.enabled:
        for module in ("blocklists", "methods"):
            importlib.import_module(f"postsift.engine.origin.{module}")
