"""One file in gzip, bzip2, xz, zstd or the like."""

from collections.abc import Iterator

from postsift.engine.mail.attachments import limits
from postsift.engine.mail.attachments.formats import Patience, Read, archives, member
from postsift.engine.mail.attachments.formats.members import completed, is_bomb
from postsift.engine.mail.attachments.found import File, Hazard, ending_of
from postsift.engine.mail.attachments.hazards import unpacked_name

_NO_NAME = "data"  # libarchive's word for it
_PIECE = 1 << 20
# Such a file does not state its size, which is reckoned from this much of it.
_SAMPLE_BYTES = 16_000_000


def read(file: File, patience: Patience) -> Iterator[Read]:
    with archives.opened(file.data, "raw") as archive:
        entry = next(iter(archive))
        if not archive.filter_names:
            return
        # Some unpackers go by the name that gzip has stored, and some by the file's own.
        name, stored = unpacked_name(file.name), archives.name_of(entry)
        name = name[:-1] if ending_of(name) == "svgz" else name
        read_on = archives.reader_of(archive, patience)
        head = read_on(limits.HEAD_BYTES)
        if head.startswith(b"ustar", 257):
            yield from archives.read(file, patience)
            return
        if stored not in (_NO_NAME, name):
            yield from member(File(stored))
        inner = completed(File(name or stored, data=head), read_on)
        yield from member(inner)
        size, sample = len(inner.data), archives.reader_of(archive, Patience(limits.FILE_SECONDS))
        while size < _PIECE or size > archive.bytes_read * limits.BOMB_RATIO:
            if size >= _SAMPLE_BYTES:
                whole = size * len(file.data) // max(archive.bytes_read, 1)
                if is_bomb(whole, len(file.data)):
                    yield Hazard("bomb", file.name, f"unpacks to about {whole // 10**6:,} MB")
                return
            if not (more := len(sample(_PIECE))):
                return
            size += more
