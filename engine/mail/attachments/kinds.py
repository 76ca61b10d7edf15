"""Tells by a file's first bytes, name and type which readers it needs."""

import re
import struct

from postsift.engine.mail.attachments.found import File, ending_of

# Each kind is a module in formats/. When time runs short, the last are the ones left out.
_SIGNATURES = {
    "zips": rb"PK(?:\x03\x04|\x07\x08|00PK)",
    "rars": rb"Rar!\x1a\x07",
    "archives": rb"7z\xbc\xaf\x27\x1c|MSCF\0{4}|..-lh[0-7d]-|.{257}ustar|.{32769}CD001",
    "compressed": rb"\x1f\x8b\x08|\x1f\x9d|BZh[1-9]1AY|\xfd7zXZ\0|\x28\xb5\x2f\xfd|"
    rb"LZIP|\x04\x22M\x18",
    "tnef": rb"\x78\x9f\x3e\x22",
    "uuencoded": rb"\s{0,20}begin [0-7]{3,4} ",
    # SignedData with the content inside. A detached signature has none.
    "signed": rb"0.{1,5}\x06\x09\*\x86H\x86\xf7\r\x01\x07\x02.{10,120}?"
    rb"\x06\x09\*\x86H\x86\xf7\r\x01\x07\x01\xa0",
    "messages": rb"(?!)",
    "pages": rb"(?!)",
    "compound": rb"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1",
    "calendars": rb"(?:\xef\xbb\xbf)?\s{0,20}(?i:BEGIN:VCALENDAR)",
    "pdfs": rb"%PDF-",
    "pictures": rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|BM....\0{4}|II\*\0|MM\0\*|"
    rb"....ftypavif",
}
KINDS = tuple(_SIGNATURES)
# Not containers. In a source tree they are only its documents and samples.
LEAVES = ("pages", "calendars", "pdfs", "pictures")
_SIGNATURE = re.compile(
    b"|".join(b"(?P<%b>%b)" % (kind.encode(), start) for kind, start in _SIGNATURES.items()),
    re.DOTALL,
)
# A client picks the program by the name, and these programs look past what a file starts with.
_LABELS = {
    "zips": "zip",
    "rars": "rar",
    "archives": "7z tar",
    "messages": "eml mht mhtml message/rfc822 message/global",
    "pages": "htm html shtm shtml xht xhtml svg text/html application/xhtml+xml image/svg+xml",
    "calendars": "ics vcs text/calendar text/x-vcalendar application/ics",
    "pdfs": "pdf application/pdf",
}
_BY_LABEL = {label: kind for kind, labels in _LABELS.items() for label in labels.split()}
_MODULES_A_SIDE = 21  # of the smallest QR code
_STRIP_PIXELS = 64


def kind_by_content(head: bytes) -> str:
    found = _SIGNATURE.match(head)
    return found.lastgroup or "" if found else ""


def kinds_of(file: File) -> list[str]:
    own = kind_by_content(file.data)
    if own == "pictures" and _is_too_small_for_a_code(file.data):
        own = ""
    labelled = (_BY_LABEL.get(label) for label in (ending_of(file.name), file.media_type))
    # Packed bytes are no page or message, whatever their label.
    wrong = ("pages", "messages") if own in ("compressed", "compound", "uuencoded") else ()
    return [kind for kind in dict.fromkeys((own, *labelled)) if kind and kind not in wrong]


def _is_too_small_for_a_code(picture: bytes) -> bool:
    """A tracking pixel, a spacer, a rule or a low banner."""
    if picture[:3] == b"GIF" and len(picture) >= 10:
        short, long = sorted(struct.unpack_from("<HH", picture, 6))
    elif picture[12:16] == b"IHDR" and len(picture) >= 24:
        short, long = sorted(struct.unpack_from(">II", picture, 16))
    else:
        return False
    return bool(short < _MODULES_A_SIDE or short < min(_STRIP_PIXELS, long / 1.5))
