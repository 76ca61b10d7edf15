import gzip
import random

import pytest

from postsift.engine.errors import PostsiftError
from postsift.engine.mail.mailboxes import read_attached, read_paths
from postsift.engine.mail.message import read_message
from tests.rigs import files
from tests.rigs.common import ROOT
from tests.rigs.mail import enclosed, forwarded, mail, wrapped

CASES = ROOT / "tests/cases/files"
ONE = mail("The first.\n", subject="One").replace(b"\r", b"")
TWO = mail("The second.\n", subject="Two").replace(b"\r", b"")
MBOX = b"".join(b"From a@sender.test Mon Jan  4 09:00:00 2027\n%b\n" % raw for raw in (ONE, TWO))
PLIST = b'<?xml version="1.0" encoding="UTF-8"?>\n<plist version="1.0"><dict/></plist>\n'


@pytest.fixture
def saved(tmp_path):
    def saved(data, name="file"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return saved


def raws(path, read=read_paths, **options):
    return [stored.raw.replace(b"\r\n", b"\n") for stored in read([path], **options)]


@pytest.mark.parametrize(
    "store",
    [
        lambda raw: b"%-10d\n%b%b" % (len(raw), raw, PLIST),
        lambda raw: (b"%-10d\n%b%b" % (len(raw), raw, PLIST)).replace(b"\n", b"\r\n"),
        lambda raw: raw.replace(b"\n", b"\r"),
        lambda raw: raw.decode().encode("utf-16"),
        wrapped,
        lambda raw: wrapped(raw, b"text/plain"),
        lambda raw: gzip.compress(wrapped(wrapped(raw), boundary="second")),
        lambda raw: b"From a@sender.test Mon Jan  4 09:00:00 2027\n" + wrapped(raw),
    ],
)
def test_a_stored_form_gives_the_message_inside(saved, store):
    path = saved(store(ONE))
    assert raws(path) == raws(path.parent, to_learn=True) == [ONE]


def test_an_mbox_with_bare_cr_line_ends(saved):
    assert raws(saved(MBOX.replace(b"\n", b"\r"))) == [ONE, TWO]


def test_a_wrapper_around_anothers_mail_is_the_message(saved):
    raw = wrapped(ONE, author=b"spammer@elsewhere.test")
    assert [stored.raw for stored in read_paths([saved(raw)])] == [raw]


@pytest.mark.parametrize(
    "headers", ["", "From: Kim <real@example.com>\r\nContent-Type: a/b\r\n\r\n"]
)
def test_an_outlook_message(saved, headers):
    inner = files.outlook_item("Earlier", "Words of the earlier one")
    item = files.outlook_item("Prüfung", "Grüße", {"Prüfung.exe": b"x"}, headers, inner)
    (raw,) = raws(saved(files.compound(item)).parent, to_learn=True)
    message = read_message(raw)
    assert (message.subject, message.text) == ("Prüfung", "Grüße\n\nWords of the earlier one")
    assert (message.author_name, message.head.author) == (
        ("Kim", "real@example.com") if headers else ("Kim, Ö", "kim@example.net")
    )
    assert [hazard.name for hazard in message.hazards] == ["Prüfung.exe"]


@pytest.mark.parametrize(
    "data",
    [
        files.pdf("From: a@example.org"),
        files.compound({"WordDocument": b"x"}),
        files.blank_png(50),
        b"Some notes.\nSubject: none\n",
        b"<html><body>\nTo: whom it may concern",
        b"BEGIN:VCARD\nFN:Kim\nEND:VCARD\n",
        gzip.compress(b"a line of a log\n"),
    ],
    ids=len,
)
def test_what_is_not_mail_is_never_learnt(saved, caplog, data):
    with pytest.raises(PostsiftError, match=r"cur/1: is not mail"):
        raws(saved(data, "cur/1"), to_learn=True)
    assert raws(saved(ONE, "cur/2").parent, to_learn=True) == [ONE]
    assert "cur/1 is left out" in caplog.text


@pytest.mark.parametrize(
    ("data", "advice"),
    [(files.tarred({"cur/1": ONE}), "tar file; unpack it"), (b"!BDN" + bytes(99), "readpst")],
    ids=["tar", "pst"],
)
def test_other_containers_are_refused_by_name(saved, data, advice):
    with pytest.raises(PostsiftError, match=advice):
        raws(saved(data))


@pytest.mark.parametrize("case", ["dovecot-lz4", "dovecot-zstd", "outlook-msg"])
def test_a_damaged_file_gives_a_clear_error_or_mail(saved, case):
    whole, chance = (CASES / f"stored-{case}.eml").read_bytes(), random.Random(case)
    with pytest.raises(PostsiftError, match="file: "):
        raws(saved(whole[: len(whole) // 4]), to_learn=True)
    for _ in range(100):
        data = bytearray(whole)
        data[chance.randrange(len(data))] = chance.randrange(256)
        try:
            assert len(raws(saved(data), to_learn=True)) == 1
        except PostsiftError as error:
            assert "file: " in str(error)


def test_attached_messages_are_taken_out_as_they_were_sent(saved):
    carrier = forwarded(enclosed(ONE)).replace(b"--f", b"--g").replace(b'"f"', b'"g"')
    report = forwarded(
        enclosed(ONE),
        files.file_part("spam.EML", TWO),
        files.file_part("photo.png", files.blank_png(50)),
        enclosed(carrier),
        enclosed(wrapped(TWO)),
    )
    assert raws(saved(report), read_attached) == [ONE, TWO, carrier.replace(b"\r", b""), TWO]


def test_an_attached_outlook_message(saved):
    item = files.compound(files.outlook_item("Offer", "Cheap pills"))
    report = files.compound(files.outlook_item("Fwd", "See this", {"Offer.msg": item}))
    (raw,) = raws(saved(report), read_attached)
    assert read_message(raw).text == "Cheap pills"


def test_a_report_without_an_attached_message_is_refused(saved):
    with pytest.raises(PostsiftError, match="file: has no attached message"):
        raws(saved(forwarded(files.file_part("a.eml", b"not mail"))), read_attached)


def test_in_a_folder_it_is_only_left_out(saved, caplog):
    folder = saved(forwarded(), "new/1").parent
    with pytest.raises(PostsiftError, match="new: has no attached message"):
        raws(folder, read_attached)
    saved(forwarded(enclosed(ONE)), "new/2")
    assert raws(folder, read_attached) == [ONE] and "new/1 is left out" in caplog.text
