"""The format of release 0.1.0, where migrations start. A new database is made in today's."""

revision = "1"
down_revision = None
