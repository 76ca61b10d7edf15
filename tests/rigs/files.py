"""Builds files of each kind that the attachment readers know. None holds a working program."""

import base64
import io
import struct
import tarfile
import zipfile
import zlib

from tests.rigs.mail import multipart

PROGRAM = b"MZ\x90\0" + bytes(56) + b"\x40\0\0\0PE\0\0" + b"only the header of a program"
SIGN_IN = b'<form action="https://collect.example.com/p">Sign in <input type=password></form>'


def file_part(name, data, kind="application/octet-stream"):
    head = f'Content-Type: {kind}\r\nContent-Disposition: attachment; filename="{name}"\r\n'
    return f"{head}Content-Transfer-Encoding: base64\r\n\r\n".encode() + base64.encodebytes(data)


def carrying(files, text="Here it is.", kind="application/octet-stream"):
    parts = [file_part(name, data, kind) for name, data in files.items()]
    head = b"From: a@sender.test\r\nTo: inbox@example.org\r\nSubject: Papers\r\n"
    return head + multipart(b"\r\n" + text.encode(), *parts)


def zipped(files, method=zipfile.ZIP_DEFLATED):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", method) as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data, method)
    return packed.getvalue()


def tarred(files, compression="gz"):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=f"w:{compression}") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return packed.getvalue()


def rar(files, encrypted=False):
    """RAR 4, with the files stored as they are."""

    def block(kind, flags, body):
        rest = struct.pack("<BHH", kind, flags, 7 + len(body)) + body
        return struct.pack("<H", zlib.crc32(rest) & 0xFFFF) + rest

    packed = b"Rar!\x1a\x07\0" + block(0x73, 0, bytes(6))
    for name, data in files.items():
        facts = (len(data), len(data), 2, zlib.crc32(data), 0x5A210000, 20, 0x30, len(name), 32)
        header = struct.pack("<IIBIIBBHI", *facts) + name.encode()
        packed += block(0x74, 0x8000 | 4 * encrypted, header) + data
    return packed + block(0x7B, 0x4000, b"")


def word_file(more=None, types=""):
    parts = {"[Content_Types].xml": f"<Types>{types}</Types>", "word/document.xml": "<document/>"}
    return zipped(parts | (more or {}))


def qr_code(text, scale=4):
    import zxingcpp
    from PIL import Image

    code = zxingcpp.create_barcode(text, zxingcpp.BarcodeFormat.QRCode).to_image(scale=scale)
    return Image.frombytes("L", code.shape[::-1], bytes(memoryview(code)))


def saved(picture, kind="PNG", **options):
    written = io.BytesIO()
    picture.save(written, kind, **options)
    return written.getvalue()


def blank_png(side):
    def chunk(name, data):
        return (
            struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
        )

    rows = zlib.compress(bytes(side * (side // 8 + 1)))
    header = struct.pack(">IIBBBBB", side, side, 1, 0, 0, 0, 0)
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    )


def pdf_stream(content, more=b""):
    packed = zlib.compress(content)
    return b"<</Filter/FlateDecode/Length %d%b>>\nstream\n%b\nendstream" % (
        len(packed),
        more,
        packed,
    )


def pdf_of(objects):
    """The first object is the catalogue."""
    written, places = b"%PDF-1.4\n", b""
    for number, each in enumerate(objects, 1):
        places += b"%010d 00000 n \n" % len(written)
        written += b"%d 0 obj\n%b\nendobj\n" % (number, each)
    count = len(objects) + 1
    table = b"xref\n0 %d\n0000000000 65535 f \n%b" % (count, places)
    return (
        written
        + table
        + b"trailer<</Size %d/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF"
        % (
            count,
            len(written),
        )
    )


def pdf(*pages, link=""):
    """Each page is a text. The link is on the last."""
    kids = b" ".join(b"%d 0 R" % (3 + 2 * number) for number in range(len(pages)))
    objects = [b"<</Type/Catalog/Pages 2 0 R>>", b"<</Kids[%b]/Count %d>>" % (kids, len(pages))]
    font = b"/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    action = b"/Annots[<</Subtype/Link/Rect[0 0 99 99]/A<</S/URI/URI(%b)>>>>]" % link.encode()
    for number, text in enumerate(pages, 1):
        more = font + (action if link and number == len(pages) else b"")
        page = b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Contents %d 0 R%b>>"
        lines = b"".join(b"(%b)' " % line.encode() for line in text.split("\n"))
        content = b"BT /F 10 Tf 12 TL 40 800 Td %b ET" % lines
        objects += [page % (len(objects) + 2, more), pdf_stream(content)]
    return pdf_of(objects)


def endless_pdf():
    """A small page of 20,000 shadings, each of which fills it."""
    shading = (
        b"<</ShadingType 3/ColorSpace/DeviceGray/Coords[300 400 0 300 400 900]/Extend[true true]"
        b"/Function<</FunctionType 2/Domain[0 1]/N 1>>>>"
    )
    page = b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Contents 4 0 R/Resources<<%b>>>>"
    return pdf_of(
        [
            b"<</Type/Catalog/Pages 2 0 R>>",
            b"<</Kids[3 0 R]/Count 1>>",
            page % (b"/Shading<</S %b>>" % shading),
            pdf_stream(b"/S sh " * 20_000),
        ]
    )


def compound(tree):
    """A compound file (MS-CFB) of nested dictionaries. Streams grow to 4,096 bytes, with zeros."""
    free, last = 0xFFFFFFFF, 0xFFFFFFFE
    entries, sectors, table = [], bytearray(), []

    def store(data):
        first, count = len(table), -(-len(data) // 512)
        sectors.extend(data.ljust(count * 512, b"\0"))
        table.extend([*range(first + 1, first + count), last])
        return first

    def add(name, value, kind, sibling):
        number, child, start, size = len(entries), free, last, 0
        entries.append(b"")
        if isinstance(value, dict):
            for inner, content in value.items():
                child = add(inner, content, 1 if isinstance(content, dict) else 2, child)
        else:
            start, size = store(value.ljust(4096, b"\0")), max(len(value), 4096)
        facts = (name.encode("utf-16-le"), 2 * len(name) + 2, kind, 1, free, sibling, child)
        entries[number] = struct.pack("<64sHBBIII36xIQ", *facts, start, size)
        return number

    add("Root Entry", tree, 5, free)
    directory = store(b"".join(entries))
    own = range(len(table), len(table) + len(table) // 127 + 1)
    table += [0xFFFFFFFD] * len(own)
    facts = (0x3E, 3, 0xFFFE, 9, 6, len(own), directory, 4096, last, 0, last, 0, *own)
    head = struct.pack(f"<16xHHHHH10xII4x{5 + len(own)}I", *facts)
    head = (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + head).ljust(512, b"\xff")
    return head + sectors + struct.pack(f"<{len(table)}I", *table).ljust(len(own) * 512, b"\xff")


def outlook_item(subject, text, files=None, headers="", message=None):
    """The tree of a .msg file."""

    def strings(**values):
        return {f"__substg1.0_{n[1:]}001F": v.encode("utf-16-le") for n, v in values.items() if v}

    tree = strings(
        p0037=subject, p1000=text, p007D=headers, p0C1A="Kim, Ö", p5D01="kim@example.net"
    )
    attachments = [
        strings(p3707=name) | {"__substg1.0_37010102": data} for name, data in (files or {}).items()
    ]
    attachments += [{"__substg1.0_3701000D": message}] if message else []
    return tree | {f"__attach_version1.0_#{n:08X}": each for n, each in enumerate(attachments)}


def tnef(files, html=""):
    """Each file has a short name, and its real one after a named property, as Outlook writes."""

    def attribute(level, name, value):
        head = struct.pack("<BHHI", level, name, 6, len(value))
        return head + value + struct.pack("<H", sum(value) & 0xFFFF)

    def properties(kind, name, value):
        named = struct.pack("<HH16xIIQ", 0x40, 0x8001, 0, 5, 0)
        return (
            struct.pack("<I", 2) + named + struct.pack("<HHII", kind, name, 1, len(value)) + value
        )

    packed = b"\x78\x9f\x3e\x22\1\0" + attribute(
        1, 0x9003, properties(0x102, 0x1013, html.encode())
    )
    for name, data in files.items():
        packed += attribute(2, 0x9002, bytes(14)) + attribute(2, 0x8010, b"FILE~1.DAT\0")
        packed += attribute(2, 0x800F, data)
        packed += attribute(2, 0x9005, properties(0x1F, 0x3707, f"{name}\0".encode("utf-16-le")))
    return packed
