"""Adds recipients, hosts, counters, layers, spool and training sets, and more to corrections."""

import time
from typing import Any

import msgspec
import sqlalchemy as sa
from alembic import op

from postsift.engine.feedback.lesson import Lesson
from postsift.engine.store.entries import first_id_at, time_of_id

revision = "2"
down_revision = "1"


def upgrade() -> None:
    _add_recipients()
    _add_hosts_and_clock()
    _add_sieves()
    _extend_corrections()
    _add_console()
    _add_quarantine()
    _add_accounts_and_greylist()
    op.create_table(
        "counters",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("until", sa.BigInteger, primary_key=True),
        sa.Column("host", sa.Text, primary_key=True),
        sa.Column("value", sa.BigInteger),
        sa.Column("change", sa.BigInteger),
    )
    op.create_index("counters_by_change", "counters", ["change"])
    op.create_table(
        "layers",
        sa.Column("person", sa.Text, primary_key=True),
        sa.Column("time", sa.Double),
        sa.Column("change", sa.BigInteger),
        sa.Column("basis", sa.Text),
        sa.Column("data", sa.LargeBinary),
    )
    op.create_index("layers_by_change", "layers", ["change"])
    op.create_table(
        "spool",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("kind", sa.Text),
        sa.Column("due", sa.Double),
        sa.Column("tries", sa.Integer),
        sa.Column("about", sa.Text),
        sa.Column("data", sa.LargeBinary),
    )
    op.create_index("spool_by_due", "spool", ["kind", "due"])
    op.create_table(
        "training_sets",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("status", sa.Text),
        sa.Column("data", sa.LargeBinary),
    )


def _add_recipients() -> None:
    connection = op.get_bind()
    recipients = op.create_table(
        "recipients",
        sa.Column("id", sa.BigInteger, primary_key=True),
        sa.Column("host", sa.Text, primary_key=True),
        sa.Column("address", sa.Text, primary_key=True),
        sa.Column("action", sa.Text),
        sqlite_with_rowid=False,
    )
    history = sa.table("history", *map(sa.column, ("id", "host", "recipients", "action")))
    has_several = history.c.recipients.contains("\n")
    single = sa.select(history).where(history.c.recipients != "", ~has_several)
    connection.execute(recipients.insert().from_select(list(recipients.c), single))
    several = sa.select(history).where(has_several).execution_options(yield_per=5000)
    for page in connection.execute(several).partitions():
        rows = [
            {"id": row.id, "host": row.host, "address": address, "action": row.action}
            for row in page
            for address in set(row.recipients.split("\n")) - {""}
        ]
        op.bulk_insert(recipients, rows)
    op.create_index("recipients_by_address", "recipients", ["address", "id"])


def _add_hosts_and_clock() -> None:
    """Until a host says what it wants kept, it is taken to want what is there."""
    hosts = op.create_table(
        "hosts",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("days", sa.Double),
        sa.Column("megabytes", sa.Double),
        sa.Column("keeps_text", sa.Integer),
        sa.Column("seen", sa.Double),
    )
    ask, now = op.get_bind().execute, time.time()
    first, last = (
        ask(sa.text(f"SELECT {end}(id) FROM history")).scalar() for end in ("min", "max")
    )
    if first is not None and last is not None:
        now = min(now, time_of_id(last))
        size = float(ask(sa.text("SELECT sum(history + extracts) FROM sizes")).scalar() or 0)
        wanted = {"days": (now - time_of_id(first)) / 86400 + 1, "megabytes": size / 0.9e6 + 1}
        recent = sa.text("SELECT DISTINCT host FROM history WHERE id >= :since")
        names = ask(recent, {"since": first_id_at(now - 86400)}).scalars()
        op.bulk_insert(hosts, [wanted | {"name": n, "keeps_text": 1, "seen": now} for n in names])
    ask(sa.text("INSERT INTO settings VALUES ('clock', :clock)"), {"clock": f"{now} {now}"})


def _add_sieves() -> None:
    """What is there already gets one without bits, which passes every search."""
    op.create_table(
        "sieves",
        sa.Column("name", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("kind", sa.Integer),
        sa.Column("first", sa.BigInteger),
        sa.Column("last", sa.BigInteger),
        sa.Column("chars", sa.Integer),
        sa.Column("bits", sa.LargeBinary),
    )
    op.create_index("sieves_by_last", "sieves", ["kind", "last"])
    op.execute(
        "INSERT INTO sieves (name, kind, first, last) SELECT 0, 0, a, z "
        "FROM (SELECT min(id) AS a, max(id) AS z FROM history) AS ids WHERE a IS NOT NULL"
    )


def _extend_corrections() -> None:
    op.add_column("corrections", sa.Column("voter", sa.Text, server_default=""))
    op.add_column("corrections", sa.Column("heading", sa.Text))
    ask = op.get_bind().execute
    kept = sa.text("SELECT digest, lesson FROM corrections WHERE lesson IS NOT NULL")
    headings = [
        {"digest": digest, "heading": msgspec.msgpack.decode(lesson, type=Lesson).heading(1)}
        for digest, lesson in ask(kept)
    ]
    if headings:
        ask(sa.text("UPDATE corrections SET heading = :heading WHERE digest = :digest"), headings)
    op.create_index("corrections_by_heading", "corrections", ["heading"])
    op.create_index("corrections_by_person", "corrections", ["person", "change"])


def _add_console() -> None:
    def texts(names: str, are_key: bool = False) -> list[sa.Column[str]]:
        return [sa.Column(name, sa.Text, primary_key=are_key) for name in names.split()]

    op.create_table(
        "list_entries",
        *texts("recipient entry", are_key=True),
        *texts("list who"),
        sa.Column("time", sa.Double),
        sa.Column("change", sa.BigInteger),
    )
    op.create_index("list_entries_by_change", "list_entries", ["change"])
    op.create_table("admins", *texts("name", are_key=True), *texts("password"))
    op.create_table(
        "credentials",
        *texts("digest", are_key=True),
        *texts("kind name"),
        sa.Column("time", sa.Double),
        sa.Column("until", sa.Double),
    )
    op.create_table(
        "attempts",
        sa.Column("time", sa.Double, primary_key=True),
        *texts("client name", are_key=True),
    )
    op.create_table(
        "audit",
        *texts("id", are_key=True),
        sa.Column("time", sa.Double),
        *texts("who client kind text undo"),
        sa.Column("undo_until", sa.Double),
    )
    op.create_index("audit_by_time", "audit", ["time"])


def _add_quarantine() -> None:
    op.create_table(
        "held",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("time", sa.Double),
        sa.Column("host", sa.Text),
        sa.Column("entry", sa.BigInteger),
        *(sa.Column(name, sa.Text) for name in ("queue_id", "client", "login")),
        *(sa.Column(name, sa.Text) for name in ("sender", "author", "subject")),
        sa.Column("size", sa.BigInteger),
        sa.Column("is_utf8", sa.Integer),
    )
    op.create_index("held_by_time", "held", ["time"])
    op.create_table(
        "held_data",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("room", sa.BigInteger),
        *(sa.Column(name, sa.LargeBinary) for name in ("head", "tagged_head", "body")),
    )
    op.create_table(
        "held_copies",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("address", sa.Text, primary_key=True),
        sa.Column("recipient", sa.Text),
        sa.Column("state", sa.Text),
        sa.Column("score", sa.Double),
        sa.Column("reasons", sa.Text),
        sa.Column("changed", sa.Double),
        sa.Column("who", sa.Text),
        sa.Column("told", sa.Double),
        sa.Column("fault", sa.Text),
        sa.Column("tries", sa.Integer),
        sa.Column("due", sa.Double),
        sa.Column("carrier", sa.Text),
    )
    op.create_index("held_copies_by_recipient", "held_copies", ["recipient", "state"])
    op.create_index("held_copies_by_state", "held_copies", ["state", "told"])
    op.create_table(
        "digests", sa.Column("recipient", sa.Text, primary_key=True), sa.Column("due", sa.Double)
    )


def _add_accounts_and_greylist() -> None:
    figures = ("messages", "recipients", "spam", "stopped", "busiest_hour")
    tables: dict[str, list[sa.Column[Any]]] = {
        "suspensions": [
            sa.Column("login", sa.Text, primary_key=True),
            sa.Column("is_suspended", sa.Integer),
            sa.Column("who", sa.Text),
            sa.Column("time", sa.Double),
            sa.Column("volume", sa.BigInteger),
        ],
        "sendings": [
            sa.Column("login", sa.Text, primary_key=True),
            sa.Column("day", sa.Integer, primary_key=True),
            sa.Column("host", sa.Text, primary_key=True),
            *(sa.Column(name, sa.BigInteger) for name in figures),
            sa.Column("time", sa.Double),
        ],
        "alerts": [
            sa.Column("login", sa.Text, primary_key=True),
            sa.Column("time", sa.Double, primary_key=True),
            *(sa.Column(name, sa.Text) for name in ("host", "kind", "text", "client")),
        ],
        "greylist": [
            sa.Column("hash", sa.BigInteger, primary_key=True, autoincrement=False),
            sa.Column("time", sa.Double),
        ],
    }
    for name, columns in tables.items():
        op.create_table(name, *columns, sa.Column("change", sa.BigInteger))
        op.create_index(f"{name}_by_change", name, ["change"])
