"""Fills a new site with a week of mail, for the demo. Each message gets a real verdict."""

import random
import time
import tomllib
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate
from importlib.resources import files
from typing import Literal

import msgspec

from postsift.engine.mail.addresses import domain_of
from postsift.engine.scan import scan
from postsift.engine.site import Site
from postsift.engine.store import accounts, held, history
from postsift.engine.store.audit import Actor
from postsift.engine.store.database import Database
from postsift.engine.store.entries import HistoryEntry, first_id_at
from postsift.engine.store.recording import entry_of
from postsift.engine.verdict import Envelope, Verdict

_MESSAGES, _DAYS = 1400, 7
_CORRECTED = 3


class _Letter(msgspec.Struct):
    sender: str
    subject: str
    text: str
    # How often it is sent, beside the others.
    weight: float
    is_spam: bool = False
    dmarc: Literal["pass", "fail", "none"] = "pass"
    attachment: str = ""


class _Week(msgspec.Struct):
    policy: str
    recipients: dict[str, float]
    logins: dict[str, accounts.Figures]
    remarks: list[str]
    letters: list[_Letter]


WEEK = msgspec.convert(tomllib.loads((files(__package__) / "sample_week.toml").read_text()), _Week)


def fill(site: Site, admin: str) -> None:
    deeds, chance = site.deeds_of(Actor(admin, "127.0.0.1")), random.Random(1)
    deeds.put_in_list(["*.blast.example"], "block")
    deeds.put_in_list(["payroll.example"], "allow")
    policy, entries = site.policy_in_force, []
    mistakes: dict[bool, dict[str, HistoryEntry]] = {True: {}, False: {}}
    with site.databases.site() as database, database.transaction():
        for letter, when in _traffic(chance):
            envelope, raw, results = _composed(letter, when, chance)
            verdict = scan(envelope, raw, policy, site.model, reads_all=True)
            entry = entry_of(envelope, verdict, f"{chance.getrandbits(40):010X}", policy)
            details = msgspec.structs.replace(entry.details, authentication=results)
            entries.append(entry := entry._replace(id=first_id_at(when), details=details))
            if verdict.action == "quarantine":
                hold(database, entry, verdict, raw)
            if verdict.is_spam != letter.is_spam:
                mistakes[letter.is_spam].setdefault(letter.subject, entry)
        history.add_entries(database, entries)
        sent = {login: replace(each, time=time.time()) for login, each in WEEK.logins.items()}
        accounts.add_figures(database, policy.host, sent)
        login, figures = max(WEEK.logins.items(), key=lambda pair: pair[1].spam)
        text = f"{figures.spam} of its messages within an hour look like spam"
        alert = accounts.Alert(login, time.time() - 1800, policy.host, "spam", text, "203.0.113.77")
        accounts.raise_alert(database, alert)
    for is_spam, found in mistakes.items():
        for entry in list(found.values())[:_CORRECTED]:
            deeds.learn([entry], is_spam)


def _traffic(chance: random.Random) -> Iterator[tuple[_Letter, float]]:
    """Good mail keeps office hours, and spam does not."""
    weights = [letter.weight for letter in WEEK.letters]
    for letter in chance.choices(WEEK.letters, weights, k=_MESSAGES):
        while True:
            when = time.time() - chance.uniform(0, _DAYS * 86400)
            moment = datetime.fromtimestamp(when)
            is_at_work = moment.weekday() < 5 and 7 <= moment.hour < 18
            if letter.is_spam or is_at_work or chance.random() < 0.2:
                yield letter, when
                break


def _composed(letter: _Letter, when: float, chance: random.Random) -> tuple[Envelope, bytes, str]:
    """With the results that a verifier would have given, since the demo has no DNS."""
    number, message = chance.randrange(1000, 9999), EmailMessage(SMTP)
    drawn = chance.choices(
        *zip(*WEEK.recipients.items(), strict=True), k=chance.choice((1, 1, 1, 2))
    )
    recipients = tuple(dict.fromkeys(drawn))
    message["From"] = letter.sender
    sender = message["From"].addresses[0].addr_spec
    domain, outcome = domain_of(sender), letter.dmarc
    results = (
        f"verifier.example.org; spf={outcome} smtp.mailfrom={domain}; "
        f"dkim={outcome} header.d={domain}; dmarc={outcome} header.from={domain}"
    )
    message["Authentication-Results"] = results
    message["To"] = ", ".join(recipients)
    message["Subject"] = letter.subject.format(n=number)
    message["Date"] = formatdate(when)
    message["Message-ID"] = f"<{chance.getrandbits(64):x}@{domain}>"
    text = f"{letter.text.format(n=number).strip()}\n\n{chance.choice(WEEK.remarks)}"
    message.set_content(text, "html" if text.startswith("<") else "plain")
    if letter.attachment:
        name = letter.attachment.format(n=number)
        message.add_attachment(b"sample", "application", "octet-stream", filename=name)
    client = f"{'203.0.113' if letter.is_spam else '198.51.100'}.{number % 250 + 1}"
    return Envelope(client, f"mail.{domain}", sender, recipients), message.as_bytes(), results


def hold(database: Database, entry: HistoryEntry, verdict: Verdict, raw: bytes) -> None:
    copies = tuple(
        held.Copy(to.address, to.address, "held", to.score, to.reasons, entry.time)
        for to in verdict.recipients
    )
    message = held.Held(
        id=f"{entry.id:016x}",
        time=entry.time,
        host=entry.host,
        entry=entry.id,
        queue_id=entry.queue_id,
        client=entry.client,
        login="",
        sender=entry.sender,
        author=entry.author,
        subject=entry.subject,
        size=len(raw),
        is_utf8=False,
        copies=copies,
    )
    head, blank_line, body = raw.partition(b"\r\n\r\n")
    held.add(database, message, held.Data(head + blank_line, b"", body), float("inf"))
