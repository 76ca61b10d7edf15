import pytest
from hypothesis import given
from hypothesis import strategies as st

from postsift.engine.content.extract import Extract
from postsift.engine.content.features import BLOCK_STARTS, BOUNDS, features
from postsift.engine.feedback.lesson import read_lesson
from tests.rigs.mail import mail

WHEN = "; Mon, 4 Jan 2027 09:00:00 +0000\n"
SENT = (
    f"Received: from desk ([10.0.0.7]) by out.sender.test with ESMTPSA id 4F2{WHEN}"
    f"Received: by desk (Postfix, from userid 1000) id 77A{WHEN}"
)
BORDERS = [
    "from out.sender.test (out.sender.test [192.0.2.1])\n\tby mx.example.org (Postfix) id 1",
    "from out.sender.test (out.sender.test [IPv6:2001:db8::1]) by mx.example.org id 1",
    "from [192.0.2.1] (helo=out.sender.test) by mx.example.org with esmtps (Exim 4.96) id 1",
    "from [10.0.0.1] (unknown [192.0.2.1]) by mx.example.org (8.17.1/8.17.1) with ESMTP id 1",
]
INSIDE = [
    "from mx.example.org ([192.168.1.2]) by imap.example.org with ESMTP id 2",
    "from mx.example.org ([198.51.100.2]) by imap.example.org with LMTP id 2",
    "from localhost (localhost [IPv6:::1]) by mx.example.org (Postfix) with ESMTP id 3",
    "from imap.example.org [198.51.100.3] by laptop with IMAP (fetchmail-6.4.37)",
    "by 2002:a05:6a10:1 with SMTP id 4",
]


def lesson(headers):
    return read_lesson(mail(headers=headers), "")


@given(st.lists(st.sampled_from(INSIDE), max_size=4), st.sampled_from(BORDERS), st.booleans())
def test_the_route_is_the_same_before_and_after_delivery(inside, border, is_relayed):
    sent = SENT * is_relayed
    added = "".join(f"Received: {hop}{WHEN}" for hop in (*inside, border))
    assert lesson(f"Return-Path: <a@sender.test>\n{added}{sent}") == lesson(sent)


def test_it_has_neither_times_nor_queue_ids():
    assert lesson(SENT).extract.route.splitlines() == [
        "2 hops",
        "from desk ([10.0.0.7]) by out.sender.test with ESMTPSA",
        "by desk (Postfix, from userid 1000)",
    ]


def test_it_is_bounded_and_no_part_of_a_digest():
    long = lesson(f"Received: from {'x' * 900}{WHEN}" * 500)
    assert len(long.extract.route) < 600 and long.digest == lesson("").digest


@pytest.mark.parametrize(
    "other", [Extract("", "Hi there", route="1 hops"), Extract("", "Hi  there")]
)
def test_only_a_model_with_the_last_blocks_reads_shape_and_route(other):
    one, two = features(Extract("", "Hi there")), features(other)
    assert list(one.in_blocks(len(BLOCK_STARTS))) == list(two.in_blocks(len(BLOCK_STARTS)))
    assert list(one.in_blocks(len(BOUNDS) - 1)) != list(two.in_blocks(len(BOUNDS) - 1))


def test_the_last_block_knows_headers_but_not_their_day():
    def last_block(date, mailer):
        found = features(Extract("", "", headers=f"date: {date} +0100\nx-mailer: {mailer}"))
        return [each for each in found.in_blocks(len(BOUNDS) - 1) if each > BOUNDS[-2]]

    monday = last_block("Mon, 4 Jan 2027 09:00:00", "Post 1.2")
    assert monday == last_block("Sat, 13 Mar 2027 17:41:09", "Post 1.3")
    assert monday != last_block("Mon, 4 Jan 2027 09:00:00", "Bulk 1.2")
