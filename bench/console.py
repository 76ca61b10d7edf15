"""How fast the console answers at a million rows: the slowest of three tries."""

import shutil
import time
from urllib.request import Request, urlopen

import click

from bench.common import CORPORA, print_table
from bench.store import batches, real_entries
from postsift.engine.state import StateFolder
from postsift.engine.store import history
from postsift.engine.store.databases import Databases
from tests.rigs.common import NO_DNS, NO_SMTP, free_port, open_folder, postsift
from tests.rigs.console import console
from tests.rigs.mtas import NOBODY
from tests.rigs.servers import Postgres

ASKED = (
    "overview",
    "thresholds?tag=4",
    "history",
    "history?sender=nobody-sent-this",
    "history?recipient=nobody-got-this",
    "history?subject=nothing-says-this",
    "history?text=nothing-says-this",
    "history?action=quarantine",
    "history?since=3d&until=2d",
)


def fill(databases, entries):
    """The last fifth has its text, as under the default limit of size."""
    with databases.site(patience=600) as database:
        for number, batch in enumerate(batches(entries, 1_000_000)):
            history.add_entries(
                database, batch if number >= 400 else [e._replace(text=None) for e in batch]
            )


def timings(folder, url):
    (folder / "policy.toml").write_text(NO_DNS + NO_SMTP)
    site = [f"--state={folder}", f"--policy={folder}/policy.toml", f"--database={url or ''}"]
    headers = {"Authorization": f"Bearer {postsift('web', 'token', *site).strip()}"}
    for path in (folder, *folder.iterdir()):
        shutil.chown(path, NOBODY)

    def seconds(path):
        started = time.perf_counter()
        urlopen(Request(f"http://127.0.0.1:{port}/api/{path}", headers=headers)).read()
        return time.perf_counter() - started

    with console(folder, port := free_port(), *site, "--no-mta"):
        seconds("doctor")
        return [f"{max(seconds(path) for _ in range(3)):.2f}" for path in ASKED]


@click.command()
@CORPORA
def main(corpora):
    entries, columns = real_entries(corpora), []
    with open_folder() as server_folder, Postgres(server_folder) as postgres:
        for url in (None, postgres.new_database()):
            with open_folder() as folder:
                fill(Databases(StateFolder(folder), url), entries)
                columns.append(timings(folder, url))
    rows = zip((f"`{path}`" for path in ASKED), *columns, strict=True)
    print_table(["/api/", "SQLite, s", "PostgreSQL, s"], rows)


if __name__ == "__main__":
    main()
