"""The macros, links and QR codes of Office Open XML and OpenDocument files."""

import re
from collections.abc import Iterator
from html import unescape
from zipfile import ZipFile

from postsift.engine.mail.attachments.formats import Patience, Read
from postsift.engine.mail.attachments.found import File, Hazard, Shown, ending_of
from postsift.engine.mail.decode import to_text
from postsift.engine.mail.links import links_in_text

_TYPES = "[Content_Types].xml"
_MACRO_FILE = re.compile(
    r"(?:^|/)(?:vbaProject\.bin$|macrosheets/)|^Scripts/|^Basic/.*(?<!script-l[bc])\.xml$", re.I
)
_RELATIONSHIP = re.compile(r"<Relationship\s[^<>]*External[^<>]*>")
_TARGET = re.compile(r"""Target\s*=\s*(["'])(.*?)\1""")
_XML_BYTES = 500_000
_RELATIONSHIP_FILES = 100
# A code is a small picture in a short document.
_PICTURES, _PICTURE_BYTES = 5, 200_000


def is_document(file: File, archive: ZipFile) -> bool:
    names = archive.namelist()
    has_the_parts = _TYPES in names or ("mimetype" in names and "META-INF/manifest.xml" in names)
    return has_the_parts and ending_of(file.name) != "zip"


def read(file: File, archive: ZipFile, patience: Patience) -> Iterator[Read]:
    names = [name for name in archive.namelist() if not name.endswith("/")]
    # The macros may have any file name, but must then be declared by their type.
    if any(map(_MACRO_FILE.search, names)) or (_TYPES in names and _declares_macros(archive)):
        yield Hazard("macros", file.name, "is a document with macros")
    for name in [name for name in names if name.endswith(".rels")][:_RELATIONSHIP_FILES]:
        targets = map(_TARGET.search, _RELATIONSHIP.findall(_xml(archive, name)))
        yield Shown("", links_in_text(" ".join(unescape(each[2]) for each in targets if each)))
    pictures = (m for m in archive.infolist() if "/media/" in m.filename)
    for picture in [each for each in pictures if each.file_size <= _PICTURE_BYTES][:_PICTURES]:
        if not patience.is_over:
            with archive.open(picture) as content:
                yield File("", data=content.read(_PICTURE_BYTES))


def _declares_macros(archive: ZipFile) -> bool:
    tags = unescape(_xml(archive, _TYPES)).lower().split("<")
    return any("vbaproject" in tag or "macrosheet" in tag for tag in tags)


def _xml(archive: ZipFile, name: str) -> str:
    with archive.open(name) as part:
        return to_text(part.read(_XML_BYTES))
