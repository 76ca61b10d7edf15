"""Zip archives, and the documents that are built as such."""

import io
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from types import ModuleType
from zipfile import ZipFile, ZipInfo

from postsift.engine.mail.attachments import limits
from postsift.engine.mail.attachments.formats import Patience, Read, office
from postsift.engine.mail.attachments.formats.members import Entry, Listing, crowded
from postsift.engine.mail.attachments.found import File, ending_of
from postsift.engine.mail.attachments.hazards import hazard_of

# Nobody unpacks these. As a whole they are programs, or libraries.
_PACKAGES = ("jar", "apk", "war", "aar", "whl")
_IS_ENCRYPTED = 1


def read(file: File, patience: Patience) -> Iterator[Read]:
    if ending_of(file.name) in _PACKAGES:
        return
    if file.data.count(b"PK\x01\x02") > limits.BOMB_FILES:
        yield crowded(file)
    try:
        archive = ZipFile(io.BytesIO(file.data))
    except Exception:
        # Cut short or damaged. libarchive needs no directory, and nor do some unpackers.
        yield from _libarchive().read(file, patience)
        return
    members = [each for each in archive.infolist() if not each.is_dir()]
    if office.is_document(file, archive):
        # One that is renamed opens as an archive again.
        yield from filter(None, (hazard_of(File(m.filename, in_project=True)) for m in members))
        yield from office.read(file, archive, patience)
        return
    entries = [Entry(_name(m), m.file_size, bool(m.flag_bits & _IS_ENCRYPTED)) for m in members]
    listing = Listing(file, entries)
    yield from listing.report()
    # Of archives that are joined end to end, unpackers show either the first or the last.
    if file.data[:4] == b"PK\x03\x04" and (first := min(map(_offset, archive.infolist()))) > 30:
        yield file._replace(data=file.data[:first])
    is_damaged = False
    for each in sorted(members, key=lambda each: each.file_size):
        if patience.is_over:
            return
        if each.flag_bits & _IS_ENCRYPTED:
            continue
        del each.CRC  # a wrong checksum stops no unpacker
        try:
            with archive.open(each) as content:
                yield listing.unpack(_name(each), content.read)
        except MemoryError:
            raise
        except Exception:  # or packed by a method that Python lacks
            is_damaged = True
    if is_damaged:
        yield from _libarchive().contents(file, listing, patience)


def _name(member: ZipInfo) -> str:
    """macOS and Info-ZIP write UTF-8 without saying so."""
    with suppress(UnicodeError):
        return member.filename.encode("cp437").decode()
    return member.filename


def _libarchive() -> ModuleType:
    """Loaded apart, so that sound zips are read even where the library is missing."""
    return import_module(f"{__package__}.archives")


def _offset(member: ZipInfo) -> int:
    return member.header_offset
