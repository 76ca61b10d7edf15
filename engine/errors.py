"""Faults that the admin can mend, as opposed to bugs."""


class PostsiftError(Exception):
    """The message names the cause; the command line prints it without a traceback."""


class StoreError(PostsiftError):
    """A database fails. The text never holds a password."""


class BusyStore(StoreError):
    """Another process holds the database for now."""


class UnstorableData(StoreError):
    """The database is sound, but will not take this value."""


class NotFound(PostsiftError):
    """There is no such thing, or none that the asker may see."""
