"""A uuencoded file."""

from collections.abc import Iterator

from postsift.engine.mail.attachments.formats import Patience, Read, member
from postsift.engine.mail.attachments.found import File
from postsift.engine.mail.decode import to_text
from postsift.engine.mail.transfer import undo_transfer_encoding


def read(file: File, patience: Patience) -> Iterator[Read]:
    begin, _, lines = file.data.lstrip().partition(b"\n")
    name = to_text(begin.split(None, 2)[2]).strip()
    yield from member(File(name, data=undo_transfer_encoding(lines, b"uuencode")))
