"""Outlook's winmail.dat (MS-OXTNEF)."""

import io
import struct
from collections.abc import Iterator
from contextlib import suppress

from postsift.engine.mail import mapi
from postsift.engine.mail.attachments import limits
from postsift.engine.mail.attachments.formats import Patience, Read
from postsift.engine.mail.attachments.formats.items import read_item
from postsift.engine.mail.attachments.found import File

_SIGNATURE = b"\x78\x9f\x3e\x22"
_NEW_ATTACHMENT, _MESSAGE_PROPERTIES, _ATTACHMENT_PROPERTIES = 0x9002, 0x9003, 0x9005
# The older attributes, and the properties that they stand for.
_ATTRIBUTES = {
    0x800C: mapi.BODY,
    0x800F: mapi.DATA,
    0x8010: mapi.SHORT_NAME,
    0x9007: mapi.CODE_PAGE,
}
_OF_AN_ATTACHMENT = 2
_OBJECT, _IS_LIST, _FIRST_NAMED = 0x000D, 0x1000, 0x8000
_VARIABLE = (_OBJECT, 0x001E, mapi.UNICODE, 0x0102)
_SIZES = {0x05: 8, 0x06: 8, 0x07: 8, 0x14: 8, 0x40: 8, 0x48: 16}
_GUID = 16


def read(file: File, patience: Patience) -> Iterator[Read]:
    message = _message(file.data, 0)
    message.properties.pop(mapi.SUBJECT, None)  # the carrier's own
    yield from read_item(message)


def _message(data: bytes, depth: int) -> mapi.Item:
    message, position = mapi.Item(), len(_SIGNATURE) + 2
    while position + 9 <= len(data):
        level, name, _, size = struct.unpack_from("<BHHI", data, position)
        value = data[position + 9 : position + 9 + size]
        position += 9 + size + 2  # and a checksum
        if level == _OF_AN_ATTACHMENT and (name == _NEW_ATTACHMENT or not message.attachments):
            message.attachments.append(mapi.Item({mapi.CODE_PAGE: message.data(mapi.CODE_PAGE)}))
        item = message.attachments[-1] if level == _OF_AN_ATTACHMENT else message
        if name in _ATTRIBUTES:
            item.properties.setdefault(_ATTRIBUTES[name], value)
        elif name in (_MESSAGE_PROPERTIES, _ATTACHMENT_PROPERTIES):
            with suppress(struct.error):
                _read_properties(io.BytesIO(value), item, depth)
    return message


def _read_properties(stream: io.BytesIO, item: mapi.Item, depth: int) -> None:
    for _ in range(_number(stream)):
        kind, name = struct.unpack("<HH", stream.read(4))
        if name >= _FIRST_NAMED:
            stream.read(_GUID)
            _padded(stream, _number(stream) if _number(stream) else 4)
        is_counted = kind & _IS_LIST or kind in _VARIABLE
        kind &= ~_IS_LIST
        for _ in range(_number(stream) if is_counted else 1):
            value = _padded(stream, _number(stream) if kind in _VARIABLE else _SIZES.get(kind, 4))
            if kind == _OBJECT and value[_GUID:].startswith(_SIGNATURE) and depth < limits.DEPTH:
                item.message = _message(value[_GUID:], depth + 1)
            else:
                item.set(name, kind, value[_GUID:] if kind == _OBJECT else value)


def _number(stream: io.BytesIO) -> int:
    return int(struct.unpack("<I", stream.read(4))[0])


def _padded(stream: io.BytesIO, size: int) -> bytes:
    if len(value := stream.read(size)) < size:
        raise struct.error("cut short")
    stream.read(-size % 4)
    return value
