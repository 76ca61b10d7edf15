"""How fast the history is searched at a million rows, and how fast PostgreSQL takes rows."""

import shlex
import statistics
import time
import timeit
from itertools import cycle, islice

import click
from sqlalchemy import text

from bench.common import CORPORA, DEFAULT_POLICY, messages, print_table
from postsift.engine.content import STARTER
from postsift.engine.content.model_files import load_model
from postsift.engine.scan import scan
from postsift.engine.settings.dns import Dns
from postsift.engine.settings.policy import Policy
from postsift.engine.settings.sections import History
from postsift.engine.state import StateFolder
from postsift.engine.store import history, retention
from postsift.engine.store.databases import Databases
from postsift.engine.store.entries import first_id_at
from postsift.engine.store.recording import entry_of
from postsift.engine.verdict import Envelope
from tests.rigs.common import cpu_seconds, open_folder, postsift
from tests.rigs.servers import Postgres

BATCH = 2000
SEARCHES = (
    "--from=nobody-sent-this",
    "--to=nobody-got-this",
    "--action=quarantine",
    "--since=3d --until=2d",
    "--text=nothing-says-this",
    "--text=unsubscribe",
    "--text='their other house'",
    "--text=zqx",
    "--login=nobody",
    "--id=Q500000",
    "--summary",
)


def real_entries(corpora):
    model, policy = load_model(STARTER), Policy(dns=Dns(enabled=False))
    envelope = Envelope("203.0.113.9", "mail.sender.test", "a@sender.test", ("inbox@example.org",))
    mail = messages(corpora / "modern/test")
    return [entry_of(envelope, scan(envelope, raw, policy, model), "", policy) for raw in mail]


def batches(entries, count, with_text=True):
    """Spread over the last six days."""
    start, step = time.time() - 6 * 86400, 6 * 86400 / count
    numbered = (
        entry._replace(
            id=first_id_at(start + n * step),
            queue_id=f"Q{n}",
            text=entry.text if with_text else None,
        )
        for n, entry in zip(range(count), cycle(entries))
    )
    while batch := list(islice(numbered, BATCH)):
        yield batch


def searching(entries):
    with open_folder() as folder:
        databases = Databases(StateFolder(folder))
        with databases.local(is_durable=False) as database:
            # Pruning would drop the older texts anyway.
            for number, batch in enumerate(batches(entries, 1_000_000)):
                with database.transaction():
                    history.add_entries(
                        database, batch if number >= 400 else [r._replace(text=None) for r in batch]
                    )
            retention.prune(database, History())
            counts = [
                database.value(text(f"SELECT count(*) FROM {t}")) for t in ("history", "extracts")
            ]
            pages = [
                database.value(text(f"PRAGMA {name}"))
                for name in ("page_count", "freelist_count", "page_size")
            ]
        megabytes = (pages[0] - pages[1]) * pages[2] / 1e6
        print(f"{counts[0]:,} rows, {counts[1]:,} with text, in {megabytes:.0f} MB\n")

        def row(options):
            command = "history", f"--state={folder}", DEFAULT_POLICY, *shlex.split(options)
            runs = timeit.repeat(lambda: postsift(*command), number=1, repeat=3)
            return [f"`{options}`", f"{statistics.median(runs):.2f}"]

        print_table(["`postsift history`", "Seconds"], map(row, SEARCHES))


def loading(entries):
    def row(name, with_text):
        count = 100_000
        with Databases(StateFolder(folder), postgres.new_database()).site() as database:
            before, started = cpu_seconds(postgres.process.pid), time.perf_counter()
            for batch in batches(entries, count, with_text=with_text):
                history.copy_entries(database, batch)
            seconds = time.perf_counter() - started
            used = cpu_seconds(postgres.process.pid) - before
            sizes = (
                f"SELECT pg_total_relation_size('{t}')"
                for t in ("history", "recipients", "extracts", "sieves")
            )
            size = sum(database.value(text(query)) for query in sizes)
        return [
            name,
            f"{count / seconds:,.0f}",
            f"{1e6 * used / count:.0f}",
            f"{size / count:,.0f}",
        ]

    with open_folder() as folder, Postgres(folder) as postgres:
        rows = (row(*kind) for kind in (("With text", True), ("Without text", False)))
        print_table(["Rows", "A second", "Server CPU a row, µs", "Bytes a row"], rows)


@click.command()
@CORPORA
def main(corpora):
    entries = real_entries(corpora)
    searching(entries)
    loading(entries)


if __name__ == "__main__":
    main()
