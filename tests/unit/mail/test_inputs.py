import bz2
import csv
import gzip
import io
import json
import lzma
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from postsift.engine.errors import PostsiftError
from postsift.engine.mail import mailboxes
from postsift.engine.mail.mailboxes import read_paths
from postsift.engine.training.tables import read_table
from tests.rigs.common import postsift
from tests.rigs.mail import write_mbox

ONE = b"Subject: one\n\nFrom Mon to Fri 9:00 - 17:00\n\nFrom London\nTo: Paris\n>From quoted\n"
TWO = b"Subject: two\n\nBye\n"
ROWS = [(False, "hello, you"), (True, "café"), (False, '"quoted" start')]


def raws(*paths):
    return [stored.raw.replace(b"\r\n", b"\n") for stored in read_paths(paths)]


@pytest.mark.parametrize(
    "separator",
    [
        b"From MAILER-DAEMON Thu Jan  1 00:00:00 1970\n",
        b"From - Mon Jan 04 09:00:00 2027\n",
        b"From 1754000000000000001@xxx Mon Jan 04 09:00:00 +0000 2027\n",
        b"From \n",
    ],
)
@pytest.mark.parametrize(
    "pack", [bytes, gzip.compress, bz2.compress, lzma.compress, lambda d: d.replace(b"\n", b"\r\n")]
)
def test_mbox(tmp_path, separator, pack):
    stored = separator + ONE.replace(b">From", b">>From") + b"\n" + separator + TWO + b"\n"
    (tmp_path / "box").write_bytes(pack(stored))
    assert raws(tmp_path / "box") == [ONE, TWO]


def test_mail_that_thunderbird_deleted_is_skipped(tmp_path):
    box = b"From - Mon Jan 04 09:00:00 2027\nX-Mozilla-Status: %b\n%b\n"
    (tmp_path / "Inbox").write_bytes(box % (b"0009", ONE) + box % (b"0001", TWO))
    assert raws(tmp_path) == [b"X-Mozilla-Status: 0001\n" + TWO]


def test_folders_hold_only_mail(tmp_path):
    files = {
        "Maildir/cur/1:2,S": ONE,
        "Maildir/.Sent.2026/new/2": TWO,
        "Maildir/tmp/3": b"Subject: half",
        "Maildir/dovecot-uidlist": b"3 V1 N2\n",
        "Maildir/dovecot.index.cache": ONE,
        "Maildir/.Sent.2026/maildirfolder": b"",
        "saved/courier failed.EML": b"no headers",
        "saved/._a.EML": ONE,
        "saved/Inbox.msf": b"// <!-- <mdb:mork",
        "saved/README": b"These are my mails.\nFrom: me\n",
        "saved/Thumbs.db": b"\xd0\xcf\x11",
    }
    for name, data in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(data)
    assert sorted(raws(tmp_path)) == [ONE, TWO, b"no headers"]


@pytest.mark.parametrize(
    "name",
    [
        ".Junk/cur/2",
        ".INBOX.Spam.2026/new/2",
        ".Deleted Items/cur/2",
        ".Gel&APY-schte Elemente/cur/2",
        ".&BCEEPwQwBDw-/cur/2",
        "Junk E-mail/cur/2",
        "Trash",
        "Trash.sbd/Old",
        "Takeout/Spam.mbox",
        "cur/2:2,STa",
    ],
)
def test_a_mailbox_of_ham_leaves_out_what_was_thrown_away(tmp_path, name):
    box = tmp_path / "spam"
    for each, data in {"cur/1:2,S": ONE, ".Spam filter talk/cur/3": ONE, name: TWO}.items():
        (box / each).parent.mkdir(parents=True, exist_ok=True)
        (box / each).write_bytes(data)
    assert [each.raw for each in read_paths([box], as_ham=True)] == [ONE, ONE]
    assert TWO in raws(box)
    assert [each.raw for each in read_paths([box / name], as_ham=True)] == [TWO]


def test_an_archive_is_not_taken_for_a_message(tmp_path):
    (tmp_path / "takeout").write_bytes(b"PK\x03\x04...")
    with pytest.raises(PostsiftError, match="zip file"):
        raws(tmp_path / "takeout")


def test_html_in_a_table_does_not_set_its_charset(tmp_path):
    assert table(tmp_path, "1,<meta charset=koi8-r>\n0,Grüße\n")[1] == (False, "Grüße")


def test_an_mbox_streams(tmp_path):
    message = b"From a Mon Jan  4 09:00:00 2027\nSubject: x\n\n" + b"text\n" * 9000
    (tmp_path / "box").write_bytes(message * 1000)
    tracemalloc.start()
    count = sum(1 for _ in read_paths([tmp_path / "box"]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 1000 and peak < 8_000_000


@pytest.mark.parametrize("start", [b"", b"From a Mon Jan  4 09:00:00 2027\n"])
def test_an_oversize_message_is_refused(tmp_path, monkeypatch, start):
    monkeypatch.setattr(mailboxes, "MAX_STORED_BYTES", 2_000_000)
    (tmp_path / "big").write_bytes(start + TWO + b"x" * 4_000_000)
    with pytest.raises(PostsiftError, match=r"big.*limit of 2 MB"):
        raws(tmp_path / "big")


def test_check_keeps_the_order_on_all_cores(tmp_path):
    box = write_mbox(tmp_path / "box", 700, False)
    lines = postsift("check", "--json", box, "-", stdin=TWO).splitlines()
    assert [json.loads(line)["path"] for line in lines] == [
        *(f"{box}:{n + 1}" for n in range(700)),
        "-",
    ]


def table(tmp_path, data, label=None, text=None):
    (tmp_path / "t").write_bytes(data if isinstance(data, bytes) else data.encode())
    return [(row.is_spam, row.text) for row in read_table(tmp_path / "t", label, text)]


@pytest.mark.parametrize(
    "data",
    [
        'ham\thello, you\nspam\tcafé\nham\t"quoted" start\n',
        'ham,hello, you\nspam,café\nham,"quoted" start',
        'v1,v2,,\nham,hello, you,\nspam,café,,\nham,"""quoted"" start",,\n'.encode("cp1252"),
        '\ufeffMail;\r\n;\r\nText;Spam\r\nhello, you;0\r\n\r\ncafé;1\r\n"""quoted"" start";0\r\n',
        'label\ttext\nHAM\thello, you\n Spam \tcafé\nHam\t"""quoted"" start"\n'.encode("utf-16"),
        ',label,text,label_num\n0,ham,"hello, you",0\n1,spam,café,1\n2,ham,"""quoted"" start",0',
    ],
)
def test_tables_as_they_are_saved(tmp_path, data):
    assert table(tmp_path, data) == ROWS


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (" \n", "is empty"),
        ("label,text\n", "no column holds labels"),
        ("ham,a b\nspma,c d\nspam,e f\n", "line 2: the label is 'spma'"),
        ("label,text\nham.,a b\nspam,c d\n", "line 2: the label is 'ham.'"),
        ("a,b,c\n0,1,one\n1,1,two\n0,0,six\n", "--label-column"),
        ("label,a,b\nham,one,two\nspam,six,ten\n", "--text-column"),
        ("text,not_spam\none,1\ntwo,0\n", "1 must mean spam"),
        ("text,ham\none,1\ntwo,0\n", "1 must mean spam"),
    ],
)
def test_an_unclear_table_is_refused(tmp_path, data, complaint):
    with pytest.raises(PostsiftError, match=complaint):
        table(tmp_path, data)


def test_columns_can_be_chosen(tmp_path):
    data = "a,b,c,d\n0,1,one,uno\n1,1,two,dos\n0,0,six,seis\n"
    assert table(tmp_path, data, "B", "4") == [(True, "uno"), (True, "dos"), (False, "seis")]


@given(
    st.lists(st.tuples(st.booleans(), st.text('ab ,;\t"\n', max_size=12)), min_size=1, max_size=8),
    st.sampled_from(",;\t"),
)
def test_what_a_spreadsheet_writes_is_read_back(tmp_path_factory, rows, separator):
    rows = [(is_spam, f"x{text}x") for is_spam, text in rows]
    written = io.StringIO()
    csv.writer(written, delimiter=separator).writerows(
        [("label", "text"), *(("spam" if is_spam else "ham", text) for is_spam, text in rows)]
    )
    assert table(tmp_path_factory.mktemp("table"), written.getvalue()) == rows
