"""A site, a model that likes everything, and a name server, for the tests of hard evidence."""

from pathlib import Path

import numpy as np
import pytest

from postsift.engine.content.fast import FastTier
from postsift.engine.content.features import BUCKETS
from postsift.engine.content.lep import Eigenmap, WordVectors
from postsift.engine.content.model import Calibration, Model
from postsift.engine.feedback.contacts import contacts_made
from postsift.engine.feedback.feedback import NO_FEEDBACK, Feedback
from postsift.engine.mail.message import read_head
from postsift.engine.policy.load import parse_policy
from postsift.engine.scan import scan
from postsift.engine.verdict import Envelope
from tests.rigs.common import NO_DNS
from tests.rigs.mail import HAM_TEXT, multipart

PERMITTED, STRANGER = "203.0.113.1", "198.51.100.7"
INBOX = "accounts@harbourmill.example"


_ZEROS = np.zeros((1, 1), np.float32)
_NO_WEIGHTS = np.zeros((BUCKETS, 2), np.int16)


def fixed_model(points=-30.0):
    """Gives every message the same points, and escalates none."""
    words = WordVectors(np.zeros(0, np.uint32), _ZEROS)
    tier = FastTier(_NO_WEIGHTS, words, Eigenmap(_ZEROS, _ZEROS, 1.0), _ZEROS[0], points)
    return Model((tier,), (1.0,), None, Calibration(0.0, 5.0, 15.0, 1e9, 1e9, 0.0))


def letter(author, to=INBOX, headers="", text=HAM_TEXT, file=None):
    head = f"From: {author}\r\nTo: {to}\r\nSubject: Notes\r\n{headers}".encode()
    body = b"Content-Type: text/plain\r\n\r\n" + text.encode()
    if not file:
        return head + body
    attached = f'Content-Type: application/octet-stream; name="{file}"\r\n\r\nAAAA'
    return head + multipart(body, attached.encode())


def verdict_on(raw, policy="", zone=None, feedback=NO_FEEDBACK, points=-30.0, **envelope):
    """With a zone, the message comes from the permitted client and its From address."""
    usual = {"recipients": (INBOX,)}
    if zone:
        usual |= {"client_ip": PERMITTED, "sender": read_head(raw).author}
    parsed = parse_policy(policy + (zone.policy if zone else NO_DNS), Path("policy.toml"))
    verdict = scan(Envelope(**usual | envelope), raw, parsed, fixed_model(points), feedback)
    assert not verdict.faults and verdict.stage != "error"
    if verdict.stage != "origin":
        assert verdict.score == pytest.approx(sum(reason.points for reason in verdict.reasons))
    return verdict


def codes(verdict):
    return {reason.code for reason in verdict.reasons}


def after_sending(author, *recipients, headers=""):
    """What the site knows once one of its users has logged in and sent a message."""
    head = read_head(letter(author, recipients[0], headers))
    envelope = Envelope(sender=head.author, recipients=recipients, login="user")
    return Feedback(contacts=set(contacts_made(envelope, head)))


def publish(zone, domain, dmarc=None, spf=f"ip4:{PERMITTED} -all"):
    zone.records[domain] = f"v=spf1 {spf}" if spf else []
    if dmarc:
        zone.records[f"_dmarc.{domain}"] = f"v=DMARC1; p={dmarc}"
