"""All operations, one file a subject. Importing them registers them."""

from postsift.web.operations import (
    accounts,
    audit,
    learning,
    lists,
    mailbox,
    messages,
    overview,
    quarantine,
)

__all__ = [
    "accounts",
    "audit",
    "learning",
    "lists",
    "mailbox",
    "messages",
    "overview",
    "quarantine",
]
