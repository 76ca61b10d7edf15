"""One reader for each kind in kinds.py. They run only in an opener.

Each has `read(file, patience)`, which yields what it finds, and a File for each file inside. It
yields None before a step that may hang, to have its findings sent off. It may raise anything.
"""

import time
from collections.abc import Iterator
from mimetypes import types_map

from postsift.engine.mail.attachments.found import Attachment, File, Found, ending_of

Read = Found | File | None


class Patience:
    """The processor time after which a reader should leave the rest of a large file unread."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._end = time.process_time() + seconds

    @property
    def is_over(self) -> bool:
        return time.process_time() > self._end

    @property
    def is_half_over(self) -> bool:
        return time.process_time() > self._end - self._seconds / 2


def member(file: File) -> Iterator[Read]:
    """Lists a file that a container holds, and has it looked into."""
    guessed = types_map.get("." + ending_of(file.name), "application/octet-stream")
    yield Attachment(file.name, file.media_type or guessed)
    yield file
