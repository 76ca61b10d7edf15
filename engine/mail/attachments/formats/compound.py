"""Microsoft's compound files: older Office documents, Outlook messages and installers."""

import struct
from collections.abc import Iterator

from postsift.engine.mail import outlook
from postsift.engine.mail.attachments.formats import Patience, Read
from postsift.engine.mail.attachments.formats.items import read_item
from postsift.engine.mail.attachments.found import File, Hazard

_INSTALLER = "000C1084-0000-0000-C000-000000000046"
# MS-XLS: each sheet has a BoundSheet8 record before the first EOF, with its type at byte 5.
_SHEET, _END, _MACRO_SHEET = 0x0085, 0x000A, b"\x01"
_ENCRYPTED = 0x002F


def read(file: File, patience: Patience) -> Iterator[Read]:
    compound = outlook.open_compound(file.data)
    if outlook.is_message(compound):
        yield from read_item(outlook.item_in(compound, len(file.data)))
    elif compound.root.clsid == _INSTALLER:
        yield Hazard("program", file.name, "is a Windows installer, by its contents")
    elif any(path[-1].upper() == "_VBA_PROJECT" for path in compound.listdir()) or (
        compound.exists("Workbook") and _has_macro_sheet(compound.openstream("Workbook").read())
    ):
        yield Hazard("macros", file.name, "is a document with macros")


def _has_macro_sheet(workbook: bytes) -> bool:
    position = 0
    while position + 4 <= len(workbook):
        record, size = struct.unpack_from("<HH", workbook, position)
        if record in (_END, _ENCRYPTED):
            break
        if record == _SHEET and workbook[position + 9 : position + 10] == _MACRO_SHEET:
            return True
        position += 4 + size
    return False
