"""A message that is attached as a file, or lies inside another container."""

from collections.abc import Iterator

from postsift.engine.clock import Clock
from postsift.engine.mail.attachments.formats import Patience, Read
from postsift.engine.mail.attachments.found import File, Found, Hazard, Shown
from postsift.engine.mail.attachments.read import Sealed
from postsift.engine.mail.limits import LimitError
from postsift.engine.mail.message import read_body, read_head
from postsift.engine.mail.transfer import undo_transfer_encoding


def read(file: File, patience: Patience) -> Iterator[Read]:
    sealed: list[Sealed] = []

    def set_aside(files: list[Sealed], clock: Clock, seconds: float) -> list[Found]:
        sealed.extend(files)
        return []

    try:
        message = read_body(read_head(file.data), open_files=set_aside)
    except LimitError as error:
        yield Hazard("bomb", file.name, f"is past a limit: the {error}")
        return
    yield Shown(f"{message.subject}\n{message.text}", message.links)
    yield from message.attachments
    yield from message.hazards
    for each in sealed:
        data = undo_transfer_encoding(each.raw[each.start : each.end], each.encoding)
        yield File(each.name, each.media_type, data)
