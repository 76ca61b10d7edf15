"""The tables of today's format. migrations/ leads here from each earlier one."""

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

FORMAT = 2
metadata = MetaData()

settings = Table(
    "settings",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
)
# Narrow and in order of time, so that a search reads it straight through.
history = Table(
    "history",
    metadata,
    Column("id", BigInteger, primary_key=True),
    Column("host", Text, primary_key=True),
    Column("queue_id", Text),
    Column("action", Text),
    Column("stage", Text),
    Column("score", Double),
    Column("client", Text),
    Column("sender", Text),
    Column("author", Text),
    # One a line, for showing them and for matching any part of one.
    Column("recipients", Text),
    Column("message_id", Text),
    Column("subject", Text),
    Column("details", Text),
    Index("history_by_queue_id", "queue_id"),
    sqlite_with_rowid=False,
)
# Each recipient of an entry, for finding exactly one person's mail.
recipients = Table(
    "recipients",
    metadata,
    Column("id", BigInteger, primary_key=True),
    Column("host", Text, primary_key=True),
    Column("address", Text, primary_key=True),
    Column("action", Text),
    Index("recipients_by_address", "address", "id"),
    sqlite_with_rowid=False,
)
extracts = Table(
    "extracts",
    metadata,
    Column("id", BigInteger, primary_key=True),
    Column("host", Text, primary_key=True),
    Column("body", Text),
    Column("rest", Text),
)
# Each covers the entries from one id to another. sieves.py explains them.
sieves = Table(
    "sieves",
    metadata,
    Column("name", BigInteger, primary_key=True, autoincrement=False),
    Column("kind", Integer),
    Column("first", BigInteger),
    Column("last", BigInteger),
    Column("chars", Integer),
    Column("bits", LargeBinary),
    Index("sieves_by_last", "kind", "last"),
)
# The bytes that each minute of the history takes, so that pruning need not measure it.
sizes = Table(
    "sizes",
    metadata,
    Column("minute", BigInteger, primary_key=True, autoincrement=False),
    Column("history", BigInteger),
    Column("extracts", BigInteger),
)
# What each host that shares the database wants kept.
hosts = Table(
    "hosts",
    metadata,
    Column("name", Text, primary_key=True),
    Column("days", Double),
    Column("megabytes", Double),
    Column("keeps_text", Integer),
    Column("seen", Double),
)
corrections = Table(
    "corrections",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("person", Text, primary_key=True),
    Column("is_spam", Integer),
    Column("time", Double),
    Column("change", BigInteger),
    Column("sketch", LargeBinary),
    Column("lesson", LargeBinary),
    Column("voter", Text, server_default=""),
    Column("heading", Text),
    Index("corrections_by_change", "change"),
    Index("corrections_by_heading", "heading"),
    Index("corrections_by_person", "person", "change"),
)
# What was learnt from each person's corrections. It can be made again from them.
layers = Table(
    "layers",
    metadata,
    Column("person", Text, primary_key=True),
    Column("time", Double),
    Column("change", BigInteger),
    # Tells whether it is still up to date.
    Column("basis", Text),
    Column("data", LargeBinary),
    Index("layers_by_change", "change"),
)
contacts = Table(
    "contacts",
    metadata,
    Column("hash", BigInteger, primary_key=True, autoincrement=False),
    Column("time", Double),
    Column("change", BigInteger),
    Index("contacts_by_change", "change"),
)
# Each host adds only to its own rows, so that copies of a row can be merged.
counters = Table(
    "counters",
    metadata,
    Column("name", Text, primary_key=True),
    Column("until", BigInteger, primary_key=True),
    Column("host", Text, primary_key=True),
    Column("value", BigInteger),
    Column("change", BigInteger),
    Index("counters_by_change", "change"),
)
# The admin's last word on each login.
suspensions = Table(
    "suspensions",
    metadata,
    Column("login", Text, primary_key=True),
    Column("is_suspended", Integer),
    Column("who", Text),
    Column("time", Double),
    # The recipients in an hour that the admin has thereby called usual.
    Column("volume", BigInteger),
    Column("change", BigInteger),
    Index("suspensions_by_change", "change"),
)
# What each login sent on each day. Each host writes only its own rows.
sendings = Table(
    "sendings",
    metadata,
    Column("login", Text, primary_key=True),
    Column("day", Integer, primary_key=True),
    Column("host", Text, primary_key=True),
    Column("messages", BigInteger),
    Column("recipients", BigInteger),
    Column("spam", BigInteger),
    Column("stopped", BigInteger),
    Column("busiest_hour", BigInteger),
    Column("time", Double),
    Column("change", BigInteger),
    Index("sendings_by_change", "change"),
)
alerts = Table(
    "alerts",
    metadata,
    Column("login", Text, primary_key=True),
    Column("time", Double, primary_key=True),
    Column("host", Text),
    Column("kind", Text),
    Column("text", Text),
    Column("client", Text),
    Column("change", BigInteger),
    Index("alerts_by_change", "change"),
)
# When doubtful mail first came, by a hash of its origin, sender and recipient.
greylist = Table(
    "greylist",
    metadata,
    Column("hash", BigInteger, primary_key=True, autoincrement=False),
    Column("time", Double),
    Column("change", BigInteger),
    Index("greylist_by_change", "change"),
)
spool = Table(
    "spool",
    metadata,
    Column("id", Text, primary_key=True),
    Column("kind", Text),
    Column("due", Double),
    Column("tries", Integer),
    Column("about", Text),
    Column("data", LargeBinary),
    Index("spool_by_due", "kind", "due"),
)
# Mail that postsift has taken from the MTA.
held = Table(
    "held",
    metadata,
    Column("id", Text, primary_key=True),
    Column("time", Double),
    Column("host", Text),
    Column("entry", BigInteger),
    Column("queue_id", Text),
    Column("client", Text),
    Column("login", Text),
    Column("sender", Text),
    Column("author", Text),
    Column("subject", Text),
    Column("size", BigInteger),
    Column("is_utf8", Integer),
    Index("held_by_time", "time"),
)
held_data = Table(
    "held_data",
    metadata,
    Column("id", Text, primary_key=True),
    # What it counts against `[quarantine] megabytes`.
    Column("room", BigInteger),
    Column("head", LargeBinary),
    Column("tagged_head", LargeBinary),
    Column("body", LargeBinary),
)
# What has become of a held message for each recipient.
held_copies = Table(
    "held_copies",
    metadata,
    Column("id", Text, primary_key=True),
    Column("address", Text, primary_key=True),
    Column("recipient", Text),
    Column("state", Text),
    Column("score", Double),
    Column("reasons", Text),
    Column("changed", Double),
    Column("who", Text),
    Column("told", Double),
    Column("fault", Text),
    Column("tries", Integer),
    Column("due", Double),
    # The host that is handing it over just now.
    Column("carrier", Text),
    Index("held_copies_by_recipient", "recipient", "state"),
    Index("held_copies_by_state", "state", "told"),
)
# When each recipient may have their next digest.
digests = Table(
    "digests",
    metadata,
    Column("recipient", Text, primary_key=True),
    Column("due", Double),
)
model_files = Table(
    "model_files",
    metadata,
    Column("model", Text, primary_key=True),
    Column("file", Text, primary_key=True),
    Column("sha256", Text),
    Column("data", LargeBinary),
)
training_sets = Table(
    "training_sets",
    metadata,
    Column("name", Text, primary_key=True),
    Column("status", Text),
    Column("data", LargeBinary),
)
# One that is removed stays, without a list, so that every host learns of it.
list_entries = Table(
    "list_entries",
    metadata,
    Column("recipient", Text, primary_key=True),
    Column("entry", Text, primary_key=True),
    Column("list", Text),
    Column("who", Text),
    Column("time", Double),
    Column("change", BigInteger),
    Index("list_entries_by_change", "change"),
)
admins = Table(
    "admins",
    metadata,
    Column("name", Text, primary_key=True),
    Column("password", Text),
)
# The console's sessions and API tokens, by the hash of each one's secret.
credentials = Table(
    "credentials",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("kind", Text),
    Column("name", Text),
    Column("time", Double),
    Column("until", Double),
)
# Recent attempts to sign in that did not succeed.
attempts = Table(
    "attempts",
    metadata,
    Column("time", Double, primary_key=True),
    Column("client", Text, primary_key=True),
    Column("name", Text, primary_key=True),
)
audit = Table(
    "audit",
    metadata,
    Column("id", Text, primary_key=True),
    Column("time", Double),
    Column("who", Text),
    Column("client", Text),
    Column("kind", Text),
    Column("text", Text),
    # The steps that take it back.
    Column("undo", Text),
    Column("undo_until", Double),
    Index("audit_by_time", "time"),
)
