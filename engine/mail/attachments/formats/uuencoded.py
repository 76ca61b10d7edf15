"""A uuencoded file."""

import binascii
from collections.abc import Iterator

from postsift.engine.mail.attachments.formats import Patience, Read, member
from postsift.engine.mail.attachments.found import File
from postsift.engine.mail.decode import to_text


def read(file: File, patience: Patience) -> Iterator[Read]:
    begin, *lines = file.data.lstrip().splitlines()
    pieces = []
    for line in filter(None, lines):
        if line.startswith(b"end"):
            break
        # Some encoders add a checksum to each line.
        length = 1 + (((line[0] - 32) & 63) * 4 + 2) // 3
        try:
            pieces.append(binascii.a2b_uu(line[:length]))
        except binascii.Error:
            break
    yield from member(File(to_text(begin.split(None, 2)[2]).strip(), data=b"".join(pieces)))
