"""Runs migrations in the transaction that schema.py has opened."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
