"""Reads an Outlook .msg file (MS-OXMSG)."""

import io
import re
import struct

from olefile import OleFileIO  # type: ignore[import-untyped]

from postsift.engine.mail.mapi import Item

_PROPERTY = re.compile(r"__substg1\.0_([0-9A-F]{4})([0-9A-F]{4})", re.IGNORECASE)
_FIXED_PROPERTIES = "__properties_version1.0"
_ATTACHMENT = "__attach_version1.0_"
_EMBEDDED_MESSAGE = "__substg1.0_3701000D"
_INTEGER = 0x0003
_DEPTH = 20


def open_compound(data: bytes) -> OleFileIO:
    return OleFileIO(io.BytesIO(data))


def is_message(compound: OleFileIO) -> bool:
    return any(_PROPERTY.fullmatch(entry.name) for entry in compound.root.kids)


def item_in(compound: OleFileIO, most_bytes: int) -> Item:
    """`most_bytes` is the file's size: streams that share their sectors cannot add up to more."""
    top = Item()
    for path in compound.listdir():
        if len(path) > _DEPTH or (most_bytes := most_bytes - compound.get_size(path)) < 0:
            raise ValueError("its streams are nested too deeply or overlap")
    _fill(top, compound, compound.root, [])
    return top


def _fill(item: Item, compound: OleFileIO, folder: OleFileIO, path: list[str]) -> None:
    for entry in folder.kids:
        place = [*path, entry.name]
        if entry.name.startswith(_ATTACHMENT):
            item.attachments.append(attachment := Item())
            _fill(attachment, compound, entry, place)
        elif entry.name == _EMBEDDED_MESSAGE:
            item.message = Item()
            _fill(item.message, compound, entry, place)
        elif entry.name == _FIXED_PROPERTIES:
            # Entries of 16 bytes end with the stream, after a header whose length varies.
            fixed = compound.openstream(place).read()
            for kind, name, value in struct.iter_unpack("<HH4x8s", fixed[len(fixed) % 16 :]):
                if kind == _INTEGER and name:
                    item.set(name, kind, value)
        elif named := _PROPERTY.fullmatch(entry.name):
            item.set(int(named[1], 16), int(named[2], 16), compound.openstream(place).read())
