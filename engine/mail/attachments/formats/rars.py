"""RAR archives. libarchive unpacks them, but cannot list solid ones or tell all encrypted ones."""

import io
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import rarfile  # type: ignore[import-untyped]

from postsift.engine.mail.attachments import limits
from postsift.engine.mail.attachments.formats import Patience, Read
from postsift.engine.mail.attachments.formats.members import Entry, Listing, crowded, encrypted
from postsift.engine.mail.attachments.found import File

# It would unpack an archive's comment by running another program.
rarfile.rar3_decompress = lambda *_: b""


def read(file: File, patience: Patience) -> Iterator[Read]:
    entries: list[Entry] = []

    def note(header: Any) -> None:
        if header.type == rarfile.RAR_BLOCK_FILE and not header.is_dir():
            entries.append(Entry(header.filename, header.file_size, header.needs_password()))
        if len(entries) > limits.BOMB_FILES:
            raise rarfile.Error

    with suppress(rarfile.Error):
        archive = rarfile.RarFile(io.BytesIO(file.data), info_callback=note, part_only=True)
        if archive.needs_password():
            yield encrypted(file)
    if len(entries) > limits.BOMB_FILES:
        yield crowded(file)
    listing = Listing(file, entries)
    yield from listing.report()
    if not any(entry.is_encrypted for entry in entries):
        from postsift.engine.mail.attachments.formats import archives

        yield from archives.contents(file, listing, patience)
