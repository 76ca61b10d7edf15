import json
import shutil
import zlib

import numpy as np
import pytest

from postsift.engine.content import STARTER
from postsift.engine.content.extract import HEADERS_READ, Extract, extract
from postsift.engine.content.features import PAIRS, WORDS, features, split_words
from postsift.engine.mail.message import read_message
from postsift.engine.state import StateFolder
from tests.rigs.common import ROOT, postsift
from tests.rigs.mail import HAM_TEXT, SPAM_TEXT, gtube, mail, multipart

DELIVERY = (
    "Return-Path: <a@sender.test>\nDelivered-To: inbox@example.org\nX-Original-To: x@example.org\n"
    "Received: from a ([192.0.2.1]) by mx.example.org; Mon, 4 Jan 2027 09:00:00 +0000\n"
    "X-Spam-Flag: YES\nX-Spam-Status: Yes, score=9.0\nAuthentication-Results: x; spf=fail\n"
)
SPAM_SAMPLE = '<p>Call 08001234567 now, 请领取 $5!<a href="http://x.test/a">www.y.test</a><img>'
FILLER = "quarterly committee agenda covering orchard rainfall figures and library hours "


def read(raw):
    return extract(read_message(raw))


@pytest.mark.parametrize("tag", ["", "[SPAM] ", "***SPAM*** ", "{Spam?} ", "[Spam 9.1] ", "JUNK! "])
def test_delivery_does_not_change_the_score(judge, tag):
    policy = '[actions]\nsubject_prefix = "JUNK!"'
    delivered = mail(SPAM_TEXT, tag + "Your fund", headers=DELIVERY).replace(b"\r\n", b"\n")
    before, after = judge(mail(SPAM_TEXT, "Your fund"), policy), judge(delivered, policy)
    assert (after.extract, after.score) == (before.extract, before.score)


@pytest.mark.parametrize(
    "disguised",
    [
        "𝐂𝐨𝐧𝐟𝐢𝐫𝐦 𝔭𝔞𝔶𝔪𝔢𝔫𝔱",
        "ᴄᴏɴꜰɪʀᴍ ｐａｙｍｅｎｔ",
        "Соnfіrm рауmеnt",
        "cön\u200bfírm paỳ\u00adment",
        "ⓒⓞⓝⓕⓘⓡⓜ 🅿🅰🆈🅼🅴🅽🆃",
    ],
)
def test_disguised_words_are_the_plain_words(disguised):
    assert split_words(disguised) == [b"confirm", b"payment"]


def test_numbers_survive():
    assert split_words("1284 77 $5") == [b"1284", b"77", b"$5"]


@pytest.mark.parametrize(
    ("kind", "raw"),
    [
        ("mixed-script", mail("your pаymеnt")),
        ("styled-letters", mail("your 𝐩𝐫𝐢𝐳𝐞")),
        ("zero-width", mail("pass\u200bword ex\u200bpires")),
        ("hidden-text", mail(f"pills<p hidden>{FILLER * 9}", kind="text/html")),
        (
            "plain-part-differs",
            multipart(mail(FILLER * 9), mail("<p>pills", kind="text/html"), kind="alternative"),
        ),
    ],
)
def test_a_disguise_is_evidence(judge, kind, raw):
    (reason,) = [reason for reason in judge(raw).reasons if reason.code == "DISGUISE"]
    assert kind in reason.text and reason.points > 0
    assert "orchard" not in read(raw).text


@pytest.mark.parametrize(
    "text",
    [
        "Привет, ваш iPhone готов",
        "می\u200cخواهم 👨\u200d👩",
        "Grüße 5 µm",
        "Δt",
        "NFκB and IκBα, 3 kΩ",
        "Пишите в Skypeе или SMSками",
    ],
)
def test_ordinary_writing_is_no_disguise(text):
    assert not [signal for signal in read(mail(text)).signals if "disguise" in signal]
    assert read(mail(text)).text == text


@pytest.mark.parametrize(
    "filler",
    [" " * 50_000, ".\n" * 50_000, FILLER * 900, " ".join(f"w{n}x" for n in range(9000))],
    ids=["spaces", "dots", "repeats", "words"],
)
def test_filler_does_not_hide_the_text(filler):
    assert b"beneficiary" in split_words(read(mail(f"Hello {filler} {SPAM_TEXT}")).text)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("请立即领取奖金", "您的奖金已到"),
        ("今すぐ賞金を受取", "賞金の通知"),
        ("รับรางวัลทันที", "คุณได้รางวัล"),
    ],
)
def test_unspaced_scripts_share_features(one, other):
    a, b = (features(Extract("", text)) for text in (one, other))
    assert all(np.intersect1d(a.block(block), b.block(block)).size for block in (WORDS, PAIRS))


def test_features_are_those_of_model_format_1():
    """Stored models know features only by their hashes, so a change here needs a new format."""
    raw = mail(SPAM_SAMPLE, "Fwd: Ünï 𝐩𝐫𝐢𝐳𝐞", '"Pаt" <a@b.test>', kind="text/html")
    assert zlib.crc32(features(read(raw)).buckets.tobytes()) == 4158429425


def test_gtube_scores_1000(judge):
    verdict = judge(gtube())
    assert (verdict.action, verdict.score, verdict.stage) == ("tag", 1000, "rule")


def test_the_starter_tells_plain_cases_apart(judge):
    assert judge(mail(HAM_TEXT)).score < 0
    assert judge(mail(SPAM_TEXT)).score > 5


def test_the_starter_is_small_and_blind_to_routing_headers(judge):
    assert sum(file.stat().st_size for file in STARTER.iterdir()) <= 20_000_000
    listed = mail(headers="List-Id: <a.lists.test>\nX-Mailer: Bulk 1.0\nPrecedence: bulk\n")
    assert judge(listed).score == judge(mail()).score


def test_explanation_names_the_words(tmp_path):
    (tmp_path / "m").write_bytes(mail(SPAM_TEXT, subject="a\x1b[2Jb"))
    with_starter = f"--state={tmp_path}"
    found = json.loads(postsift("check", "--json", "--explain", with_starter, tmp_path / "m"))
    assert len(found["words"]) == 8
    assert all(word.split()[-1] in SPAM_TEXT.lower() + "a2jb" for word in found["words"])
    assert "\x1b" not in postsift("check", "--explain", tmp_path / "m")


def test_the_docs_list_the_headers_that_are_read():
    docs = (ROOT / "docs/reading.md").read_text().lower()
    assert [name for name in HEADERS_READ if name.decode() not in docs] == []


@pytest.mark.parametrize(
    ("file", "damage", "complaint"),
    [
        ("weights.safetensors", lambda data: data[:-1] + b"!", "corrupt"),
        ("lstm.onnx", lambda data: data[:100], "corrupt"),
        ("manifest.json", lambda data: data[:40], "corrupt"),
        ("manifest.json", lambda data: data.replace(b'"format": 1', b'"format": 99'), "format 99"),
    ],
)
def test_a_bad_model_is_refused_by_name(usual_site, tmp_path, file, damage, complaint):
    state = StateFolder(shutil.copytree(usual_site, tmp_path / "state"))
    path = state.model_folder(state.current_name()) / file
    path.write_bytes(damage(path.read_bytes()))
    error = postsift("check", f"--state={state.folder}", "-", stdin=mail(), status=1)
    assert str(path) in error and complaint in error
