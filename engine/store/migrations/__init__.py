"""Alembic's migrations. A revision is a format number, and a released one never changes."""
