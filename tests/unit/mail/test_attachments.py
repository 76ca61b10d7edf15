import base64
import binascii
import bz2
import gzip
import json
import lzma
import quopri
import random
import struct
import zipfile
from urllib.parse import quote

import pytest
from PIL import Image, ImageOps

from postsift.engine.mail.attachments import limits
from postsift.engine.mail.mailboxes import read_paths
from postsift.engine.mail.message import read_message
from tests.rigs import files
from tests.rigs.common import ROOT
from tests.rigs.files import PROGRAM, SIGN_IN, carrying, tarred, zipped
from tests.rigs.mail import mail, multipart

CASES = ROOT / "tests/cases/files"
EXPECTED = json.loads((CASES / "expected.json").read_text())
LINK = "https://mfa.example.com/enrol?id=12345"
ELF = b"\x7fELF\2\1\1" + bytes(9) + b"\3\0" + bytes(50)
OPEN_DOCUMENT_MACRO = {"META-INF/manifest.xml": "", "Basic/Standard/Module1.xml": ""}
SOURCES = {"src/main.c": b"int x;", "src/main.h": b"int y;"}


def read(name, data):
    return read_message(carrying({name: data}))


def dangers(name, data):
    return {hazard.danger for hazard in read(name, data).hazards}


def hosts(message):
    return {link.host for link in message.links}


def names(message):
    return [attachment.name for attachment in message.attachments]


def short(value):
    return value if isinstance(value, str) else ""


@pytest.mark.parametrize("case", EXPECTED)
def test_cases(case, judge):
    expected, (stored,) = EXPECTED[case], read_paths([CASES / f"{case}.eml"])
    message = read_message(stored.raw)
    text = " ".join(message.text.split())
    assert (message.subject, message.head.author) == (expected["subject"], expected["from"])
    assert [words for words in expected["text_contains"] if words not in text] == []
    assert [words for words in expected["text_lacks"] if words in text] == []
    assert set(expected.get("links_has", [])) <= hosts(message)
    assert set(expected.get("attachments_has", [])) <= set(names(message))
    is_program = "EXECUTABLE" in [reason.code for reason in judge(stored.raw).reasons]
    assert is_program == ("EXECUTABLE" in expected.get("reasons_has", []))


CONTAINERS = {
    "a.zip": zipped,
    "bzip2.zip": lambda inside: zipped(inside, zipfile.ZIP_BZIP2),
    "no-directory.zip": lambda inside: zipped(inside).rpartition(b"PK\1\2")[0],
    "after-a-picture.zip": lambda inside: files.blank_png(80) + zipped(inside),
    "first-of-two.zip": lambda inside: zipped(inside) + zipped({"other.txt": b"x"}),
    "misnamed.pdf": zipped,
    "a.tar": lambda inside: tarred(inside, ""),
    "a.tgz": tarred,
    "a.tar.xz": lambda inside: tarred(inside, "xz"),
    "a.rar": files.rar,
    "a.zip.gz": lambda inside: gzip.compress(zipped(inside)),
    "winmail.dat": files.tnef,
    "a.eml": carrying,
    "a.msg": lambda inside: files.compound(files.outlook_item("Hello", "Text", inside)),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    ("name", "data", "danger"),
    [
        ("order.pdf.exe", b"text", "program"),
        ("order.pdf", PROGRAM, "program"),
        ("order.html", SIGN_IN, "sign-in"),
        ("order.txt", b"MZ is where this text begins", None),
    ],
    ids=short,
)
def test_files_inside_containers(container, name, data, danger):
    message = read(container, CONTAINERS[container]({name: data}))
    assert names(message)[0] == container and name in names(message)
    assert [hazard[:2] for hazard in message.hazards] == ([(danger, name)] if danger else [])


@pytest.mark.parametrize("container", ["a.tar", "a.rar"])
def test_a_zip_at_the_end_of_an_archive_hides_nothing(container):
    inside = {"a.pdf": PROGRAM, "b.zip": zipped({"b.txt": b"x"})}
    assert dangers(container, CONTAINERS[container](inside)) == {"program"}


def test_containers_nest_to_the_limit():
    name, data = "run.exe", b"x"
    for container in ["a.zip", "a.rar", "a.tgz", "winmail.dat", "a.eml"][: limits.DEPTH]:
        name, data = container, CONTAINERS[container]({name: data})
    assert dangers(name, data) == {"program"}
    assert dangers("outer.zip", zipped({name: data})) == {"bomb"}


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress])
def test_a_compressed_file(pack):
    assert dangers("papers.gz", pack(PROGRAM)) == {"program"}
    assert dangers("example.com!1!2.xml.gz", pack(b"<feedback/>")) == set()


def test_the_name_that_gzip_stores():
    packed = gzip.compress(b"text")
    packed = packed[:3] + b"\x08" + packed[4:10] + b"run.scr\0" + packed[10:]
    assert names(read("papers.gz", packed)) == ["papers.gz", "run.scr", "papers"]


@pytest.mark.parametrize(
    ("name", "data", "danger"),
    [
        ("a.js", b"x", "program"),
        ("a.exe. ", b"x", "program"),
        ("a.pdf.com", b"x", "program"),
        ("photo.jpg", PROGRAM, "program"),
        ("update", ELF, "program"),
        ("a.txt", b"L\0\0\0\x01\x14\x02\0\0\0\0\0\xc0\0\0\0\0\0\0F", "program"),
        ("a.zip", zipped({"invoice.js": b"x", "readme.txt": b"x"}), "program"),
        ("a.zip", zipped({"a\\invoice.pdf.js": b"x", **SOURCES}), "program"),
        ("a.zip", zipped({"setup.exe": b"x", **SOURCES}), "program"),
        ("a.zip", files.word_file({"a.bat": b"x"}), "program"),
        ("a.iso", b"x", "disk-image"),
        ("a.img", b"x", "disk-image"),
        ("a.vhd", bytes(512), "disk-image"),
        ("a.dat", bytes(0x8001) + b"BEA01", "disk-image"),
        ("a.zip", zipped({"a.iso": b"x"}), "disk-image"),
        ("a.rar", files.rar({"a.pdf": b"x"}, encrypted=True), "encrypted"),
        ("a.docx", files.word_file({"word/vbaProject.bin": b"x"}), "macros"),
        ("a.doc", files.word_file(types='<O ContentType="ms-office.vba&#80;roject"/>'), "macros"),
        ("a.xlsx", files.word_file({"xl/macrosheets/sheet1.xml": b"x"}), "macros"),
        ("a.doc", files.compound({"Macros": {"VBA": {"_VBA_PROJECT": b"x"}}}), "macros"),
        ("a.xls", files.compound({"Workbook": struct.pack("<HH5xB", 0x85, 6, 1)}), "macros"),
        ("a.odt", zipped({"mimetype": "", **OPEN_DOCUMENT_MACRO}), "macros"),
        ("a.svg", b"<svg><script><![CDATA[ run() ]]></script></svg>", "script"),
        ("a.svg", b'<svg onload="run()"/>', "script"),
        ("a.shtml", SIGN_IN.decode().encode("utf-16"), "sign-in"),
        ("a.htm", b"<!--" + b"x" * 3_000_000 + b"-->" + SIGN_IN, "sign-in"),
        ("a.htm", SIGN_IN.center(3_000_000), "sign-in"),
        ("a.htm", b'<p hidden><input TYPE="Pass&#119;ord">', "sign-in"),
    ],
    ids=short,
)  # fmt: skip
def test_hazards(name, data, danger):
    assert dangers(name, data) == {danger}


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("lib-1.0.tar.gz", tarred({"make.bat": b"x", "gradle.jar": b"x", "a.out": ELF, **SOURCES})),
        ("site.zip", zipped({"index.html": SIGN_IN, "style.css": b"x", "app.js": b"x"})),
        ("page.zip", zipped({"News.html": b"<script>x</script>", "News_files/a.js": b"x"})),
        ("plugin.zip", zipped({"a.dll": PROGRAM, "tests.zip": zipped({"a.js": "x"}), **SOURCES})),
        ("db.example.com", b"@ IN SOA"),
        ("libfoo.so.1", ELF),
        ("crash.core", ELF[:16] + b"\4" + ELF[17:]),
        ("counter.vhd", b"library ieee;"),
        ("root.img", b"hsqs" + bytes(99)),
        ("logo.img", files.blank_png(80)),
        ("a.docx", files.word_file()),
        ("a.xlsm", files.word_file()),
        ("a.xls", files.compound({"Workbook": struct.pack("<HH5xB", 0x85, 6, 0)})),
        ("receipt.html", b'<script type="application/ld+json">{}</script><p>Your password is safe'),
        ("log.zip", zipped({"log.txt": b"the same line\n" * 500_000})),
        ("broken.zip", b"PK\3\4 and nothing more"),
        ("broken.pdf", b"%PDF-1.4 and nothing more"),
    ],
    ids=short,
)
def test_what_honest_people_send_is_no_hazard(name, data):
    assert dangers(name, data) == set()


def test_a_saved_page_with_a_sign_in_box_is_no_sign_in_page():
    news = "".join(
        f'<p>{"Some news. " * 9}<a href="https://n.test/{n}">more</a>' for n in range(30)
    )
    assert dangers("news.html", news.encode() + SIGN_IN) == {"script"}


def test_a_forwarded_message_may_have_any_subject():
    assert not read_message(carrying({"Moving to Node.js": mail()}, kind="message/rfc822")).hazards


def test_a_document_gives_its_links_and_not_its_parts():
    link = f'<Relationship Target="{LINK}" TargetMode="External"/>'
    message = read("a.docx", files.word_file({"word/_rels/document.xml.rels": link}))
    assert names(message) == ["a.docx"] and hosts(message) == {"mfa.example.com"}


@pytest.mark.parametrize(
    "hide",
    [
        lambda page: f"unescape('{quote(page)}')",
        lambda page: f'atob("{base64.b64encode(quote(page).encode()).decode()}")',
        lambda page: "'" + "".join(f"\\x{byte:02x}" for byte in page) + "'",
    ],
)
def test_a_page_that_a_script_writes(hide):
    message = read("a.html", f"<script>document.write({hide(SIGN_IN)})</script>".encode())
    assert {hazard.danger for hazard in message.hazards} == {"script", "sign-in"}
    assert hosts(message) == {"collect.example.com"}


def test_an_svg_link_in_the_older_form():
    assert hosts(read("a.svg", b'<svg><a xlink:href="https://a.test/"/></svg>')) == {"a.test"}


def test_the_text_and_links_of_a_pdf():
    message = read("a.bin", files.pdf("Pay at https://pay.example.com/x", "Page two", link=LINK))
    assert message.text.split("\n\n")[::2] == ["Here it is.", "Page two"]
    assert hosts(message) == {"pay.example.com", "mfa.example.com"}


def on_a_page(code):
    page = Image.new("L", (1240, 1754), 255)
    page.paste(code, (700, 1200))
    return page


def transparent(code):
    picture = Image.new("RGBA", code.size)
    picture.putalpha(ImageOps.invert(code))
    return picture


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        *((Image.Image.copy, kind) for kind in ("PNG", "JPEG", "GIF", "BMP", "WEBP", "TIFF")),
        (ImageOps.invert, "PNG"),
        (transparent, "PNG"),
        (lambda code: code.rotate(90), "PNG"),
        (lambda code: code.rotate(200, Image.BILINEAR, expand=True, fillcolor=255), "PNG"),
        (lambda code: code.reduce(4), "PNG"),
        (on_a_page, "JPEG"),
        (on_a_page, "PDF"),
    ],
)
def test_a_qr_code_is_a_link(change, kind):
    data = files.saved(change(files.qr_code(LINK)), kind)
    for _ in range(2):  # only pictures without one are remembered
        assert [link.target for link in read("scan", data).links] == [LINK]


def test_a_qr_code_inside_a_page():
    picture = base64.b64encode(files.saved(files.qr_code(LINK)))
    assert hosts(read("a.htm", b'<img src="data:image/png;base64,%b">' % picture)) == {
        "mfa.example.com"
    }


@pytest.mark.parametrize("encode", [bytes, quopri.encodestring, base64.encodebytes])
def test_a_qr_code_inside_the_body(encode):
    picture = base64.b64encode(files.saved(files.qr_code(LINK)))
    label = {bytes: "7bit", quopri.encodestring: "quoted-printable"}.get(encode, "base64")
    body = encode(b'<p>Scan this</p><img src="data:image/png;base64,%b">' % picture).decode()
    raw = mail(body, headers=f"Content-Transfer-Encoding: {label}\n", kind="text/html")
    assert hosts(read_message(raw)) == {"mfa.example.com"}


def test_the_text_without_its_files_stays_a_view_of_its_own():
    assert read("a.pdf", files.pdf("Minutes of the meeting")).other_views == ("Here it is.",)
    assert read("a.zip", zipped({"a.txt": b"x"})).other_views == ()


def test_a_file_that_is_labelled_as_a_message():
    raw = carrying({"a.zip": zipped({"a.exe": b"x"})}, kind="message/rfc822")
    assert [hazard.name for hazard in read_message(raw).hazards] == ["a.exe"]


def test_each_danger_is_one_reason(judge):
    attached = {
        "a.zip": zipped({"a.exe": b"x", "b.exe": b"x", "a.iso": b"x"}),
        "a.html": SIGN_IN + b"<script>run()</script>",
        "a.docx": files.word_file({"word/vbaProject.bin": b"x"}),
        "a.rar": files.rar({"a.pdf": b"x"}, encrypted=True),
        "a.png": files.blank_png(20_001),
    }
    reasons = [r for r in judge(carrying(attached)).reasons if "the attachment" in r.text]
    assert {reason.code: reason.text.split("'")[1] for reason in reasons} == {
        "EXECUTABLE": "a.exe",
        "DISK_IMAGE": "a.iso",
        "SIGN_IN_PAGE": "a.html",
        "PAGE_SCRIPT": "a.html",
        "MACROS": "a.docx",
        "ENCRYPTED_ARCHIVE": "a.rar",
        "ATTACHMENT_BOMB": "a.png",
    }
    assert len(reasons) == 7 and all(reason.points > 0 for reason in reasons)


def test_an_invitation_is_read_once_with_its_files():
    event = (
        'BEGIN:VCALENDAR\r\nBEGIN:VEVENT\r\nSUMMARY;ALTREP="cid:a":Wallet pay\r\n out\\, today\r\n'
        'X-ALT-DESC;FMTTYPE=text/html:<a href="https://coins.example.com/">Claim</a>\r\n'
        "URL:https://event.example.com/\r\n"
        f"ATTACH;ENCODING=BASE64;X-FILENAME=a.pdf:{base64.b64encode(PROGRAM).decode()}\r\n"
    ).encode()
    inline = b"Content-Type: text/calendar\r\n\r\n" + event
    shown = multipart(b"\r\nYou are invited", inline, kind="alternative", boundary="a")
    assert "Wallet payout, today" in read_message(shown).text
    message = read_message(multipart(shown, files.file_part("invite.ics", event)))
    assert message.text.count("Wallet payout, today") == 1
    assert hosts(message) == {"coins.example.com", "event.example.com"}
    assert [hazard[:2] for hazard in message.hazards] == [("program", "a.pdf")]


def test_the_body_inside_tnef():
    message = read("winmail.dat", files.tnef({}, f'<a href="{LINK}">Enrol now</a>'))
    assert "Enrol now" in message.text and hosts(message) == {"mfa.example.com"}


def uuencoded(name, data):
    lines = [binascii.b2a_uu(data[n : n + 45], backtick=True) for n in range(0, len(data), 45)]
    return f"begin 644 {name}\n{b''.join(lines).decode()}`\nend\n"


def test_uuencoded_files_in_the_text():
    blocks = uuencoded("my papers.zip", zipped({"a.pdf": PROGRAM})) + uuencoded("b.txt", b"b")
    message = read_message(mail(f"Before\n\n{blocks}\nAfter"))
    assert message.text.split() == ["Before", "After"]
    assert names(message) == ["my papers.zip", "b.txt", "a.pdf"]
    assert [hazard.name for hazard in message.hazards] == ["a.pdf"]


def test_words_after_a_begin_line_stay_text():
    text = "begin 644 a.exe\nBUY CHEAP PILLS\nand more pills\nend"
    message = read_message(mail(text))
    assert message.text == text and not message.attachments


def test_padding_in_the_encoding_hides_nothing():
    raw = carrying({"a.dat": zipped({"a.exe": b"x"})})
    assert "a.exe" in names(read_message(raw.replace(b"UEsD", b"\r\n" * 50_000 + b"UEsD")))


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("zeros.zip", lambda: zipped({"zeros": bytes(60_000_000)})),
        ("zeros.gz", lambda: gzip.compress(bytes(6_000_000), 9) * 100),
        ("zeros.tgz", lambda: tarred({"zeros": bytes(60_000_000)})),
        ("crowd.zip", lambda: zipped({str(n): b"" for n in range(10_001)}, zipfile.ZIP_STORED)),
        ("wide.png", lambda: files.blank_png(20_001)),
        ("slow.pdf", files.endless_pdf),
    ],
)
def test_a_bomb_is_evidence_and_costs_only_itself(name, make):
    others = {"a.zip": zipped({"a.exe": b"x"}), "code.png": files.saved(files.qr_code(LINK))}
    message = read_message(carrying({name: make(), **others}))
    assert {hazard[:2] for hazard in message.hazards} == {("bomb", name), ("program", "a.exe")}
    assert hosts(message) == {"mfa.example.com"} and message.text == "Here it is."


def test_two_hangs_leave_time_for_the_next_file():
    hangs = dict.fromkeys(["a.pdf", "b.pdf"], files.endless_pdf())
    message = read_message(carrying({**hangs, "code.png": files.saved(files.qr_code(LINK))}))
    assert hosts(message) == {"mfa.example.com"}


def test_decoys_that_keep_an_archive_shut_are_evidence():
    decoys = {f"{number}.zip": zipped({"a": b""}) for number in range(limits.FILES)}
    message = read_message(carrying({**decoys, "last.zip": zipped({"a.exe": b"text"})}))
    assert [hazard[:2] for hazard in message.hazards] == [("bomb", "last.zip")]


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_damaged_container_costs_only_itself(container, caplog):
    chance = random.Random(container)
    whole = CONTAINERS[container]({"a.html": SIGN_IN, "b.txt": b"text"})
    for _ in range(10):
        data = bytearray(whole[: chance.randint(len(whole) // 2, 2 * len(whole))])
        for _ in range(3):
            data[chance.randrange(min(len(data), 600))] = chance.randrange(256)
        message = read_message(carrying({container: data, "code.svg": b'<a href="//a.test">'}))
        assert message.text.startswith("Here it is.") and "a.test" in hosts(message)
    assert not caplog.records


@pytest.mark.parametrize(
    "frame", ["<iframe src=%s>", "<frameset><frame src=%s>", "<object data=%s>"]
)
def test_a_page_leads_to_what_it_frames(frame):
    assert hosts(read("a.html", (frame % LINK).encode())) == {"mfa.example.com"}


def test_a_qr_code_in_a_word_file_is_a_link():
    picture = files.saved(files.qr_code(LINK))
    message = read("a.docx", files.word_file({"word/media/image1.png": picture}))
    assert (hosts(message), names(message)) == ({"mfa.example.com"}, ["a.docx"])
