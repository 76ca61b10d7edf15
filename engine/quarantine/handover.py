"""Hands a message to the MTA at `[quarantine] smtp`, with a pass for the filter.

The pass travels as the ENVID of DSN, so it is no part of the message even where no milter runs.
DSN's NOTIFY=NEVER keeps a later failure from bouncing to a sender who may be forged. A server
without DSN gets the pass in a header field, which the milter removes, and the null sender.

To an MTA, mail from 127.0.0.1 is the site's own: Postfix completes its header fields, which can
break a DKIM signature, and a signer signs it, forged or not. So mail from outside is first offered
from another loopback address.
"""

import re
import smtplib
import ssl
from collections.abc import Sequence
from contextlib import closing, suppress
from email.message import EmailMessage
from email.policy import SMTP, SMTPUTF8
from email.utils import formatdate, make_msgid
from typing import NamedTuple

from postsift.engine.endpoints import split_host_port
from postsift.engine.errors import PostsiftError, StoreError
from postsift.engine.mail.addresses import domain_of
from postsift.engine.networks import is_loopback, parse_ip
from postsift.engine.origin.inherited import PASS_HEADER, PASS_PARAMETER
from postsift.engine.quarantine import passes
from postsift.engine.settings.policy import Policy
from postsift.engine.settings.sections import QuarantineSettings
from postsift.engine.store.database import Database

OUTSIDE = "127.0.0.25"
# The answer to a message may take as long as the MTA gives its milters. Giving up on it sooner
# would double the message.
_COMMAND_SECONDS, _MESSAGE_SECONDS = 30, 600
_BARE_LF = re.compile(rb"(?<!\r)\n")
_PLAIN_ADDRESS = re.compile(r"[\w+'-]+(\.[\w+'-]+)*(@[\w-]+(\.[\w-]+)*)?")


class Answer(NamedTuple):
    """What the MTA said for one recipient. The code is 0 if it could not be asked."""

    code: int
    text: str

    @property
    def is_taken(self) -> bool:
        return self.code // 100 == 2

    @property
    def is_final(self) -> bool:
        return self.code // 100 == 5

    def __str__(self) -> str:
        return f"{self.code} {self.text}" if self.code else self.text


class NotHandedOver(PostsiftError):
    def __init__(self, recipient: str, answer: Answer) -> None:
        super().__init__(f"mail to {recipient} was not handed over: {answer}")
        self.answer = answer


def send_notice(
    database: Database, policy: Policy, recipient: str, subject: str, text: str, html: str = ""
) -> None:
    """Sends a message of postsift's own, from the null sender. `database` is the site's."""
    # Whoever sends mail chooses its recipient, and so may choose this address.
    is_plain = _PLAIN_ADDRESS.fullmatch(recipient)
    domain = (is_plain and domain_of(recipient)) or policy.host
    to = recipient if "@" in recipient else f"{recipient}@{domain}"
    message = EmailMessage(SMTPUTF8 if is_plain and not recipient.isascii() else SMTP)
    message["From"] = f"Spam filter <{policy[QuarantineSettings].sender or f'postmaster@{domain}'}>"
    message["To"] = to if is_plain else "undisclosed-recipients:;"
    # An encoded word would be decoded, and could hold a line end.
    message["Subject"] = " ".join(subject.replace("=?", "= ?").split())
    message["Date"] = formatdate(localtime=True)
    message["Message-ID"] = make_msgid(domain=policy.host)
    message["Auto-Submitted"] = "auto-generated"
    message["X-Auto-Response-Suppress"] = "All"
    message.set_content(text, cte="quoted-printable")
    if html:
        message.add_alternative(html, "html", cte="quoted-printable")
    answers = hand_over(database, policy, "", [recipient], message.as_bytes(), is_own=True)
    if not answers[recipient].is_taken:
        raise NotHandedOver(recipient, answers[recipient])


def hand_over(
    database: Database,
    policy: Policy,
    sender: str,
    recipients: Sequence[str],
    raw: bytes,
    is_own: bool = False,
    is_utf8: bool = False,
) -> dict[str, Answer]:
    """Addresses have no brackets. It raises only before anything was sent."""
    raw = _BARE_LF.sub(b"\r\n", raw)
    answers: dict[str, Answer] = {}
    for source in sources(policy, is_own):
        waiting = [to for to in recipients if to not in answers or not answers[to].is_taken]
        if not waiting:
            break
        try:
            token = passes.issue(database, sender, waiting, raw)
        except StoreError:
            if answers:
                break
            raise
        offered: dict[str, Answer] = {}
        try:
            with closing(connect(policy, source)) as smtp:
                _offer(smtp, token, sender, waiting, raw, is_utf8, offered)
        except (OSError, ValueError) as error:
            fault = Answer(0, f"{policy[QuarantineSettings].smtp}: {error}")
            answers |= dict.fromkeys(waiting, fault) | offered
            # Only a refused greeting is worth another address. Anything else may have arrived.
            if not isinstance(error, smtplib.SMTPConnectError | smtplib.SMTPHeloError):
                break
        else:
            answers |= offered
            if not any(map(_may_depend_on_client, offered.values())):
                break
        finally:
            with suppress(StoreError):
                passes.revoke(database, token)
    return answers


def sources(policy: Policy, is_own: bool) -> list[str]:
    """The addresses to connect from, in turn. The empty one leaves it to the system."""
    host = split_host_port(policy[QuarantineSettings].smtp, 25)[0]
    if host != "localhost" and not (is_loopback(ip := parse_ip(host)) and ip and ip.is_v4):
        return [""]
    return ["", OUTSIDE] if is_own else [OUTSIDE, ""]


def connect(policy: Policy, source: str, seconds: float = _COMMAND_SECONDS) -> smtplib.SMTP:
    """Greeted, and with TLS if another machine offers it. As among MTAs, that is not verified."""
    host, port = split_host_port(policy[QuarantineSettings].smtp, 25)
    smtp = smtplib.SMTP(host, port, policy.host, seconds, (source, 0) if source else None)
    try:
        smtp.ehlo_or_helo_if_needed()
        if smtp.has_extn("starttls") and host != "localhost" and not is_loopback(parse_ip(host)):
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            smtp.starttls(context=context)
            smtp.ehlo()
    except OSError:
        smtp.close()
        raise
    smtp.command_encoding = "utf-8"
    return smtp


def _offer(
    smtp: smtplib.SMTP,
    token: str,
    sender: str,
    recipients: Sequence[str],
    raw: bytes,
    is_utf8: bool,
    answers: dict[str, Answer],
) -> None:
    """Not by `sendmail`, which rewrites addresses and forgets refusals when the line drops."""
    if smtp.has_extn("dsn"):
        options, never = f" {PASS_PARAMETER.decode()}{token}", " NOTIFY=NEVER"
    else:
        sender = options = never = ""
        raw = b"%b: %b\r\n%b" % (PASS_HEADER.title(), token.encode(), raw)
    if smtp.has_extn("8bitmime") and not raw.isascii():
        options += " BODY=8BITMIME"
    if smtp.has_extn("smtputf8") and (is_utf8 or not "".join([sender, *recipients]).isascii()):
        options += " SMTPUTF8"
    answer = _answer(*smtp.docmd("MAIL", f"FROM:<{sender}>{options}"))
    if answer.is_final and sender:  # such as a domain that has gone since
        answer = _answer(*smtp.docmd("MAIL", f"FROM:<>{options}"))
    if answer.is_taken:
        for recipient in recipients:
            if not (answer := _answer(*smtp.docmd("RCPT", f"TO:<{recipient}>{never}"))).is_taken:
                answers[recipient] = answer
        if len(answers) < len(recipients) and smtp.sock:
            smtp.sock.settimeout(_MESSAGE_SECONDS)
            try:
                answer = _answer(*smtp.data(raw))
            except smtplib.SMTPDataError as refused:
                answer = _answer(refused.smtp_code, refused.smtp_error)
    answers |= {recipient: answer for recipient in recipients if recipient not in answers}
    with suppress(OSError):
        smtp.putcmd("QUIT")


def _may_depend_on_client(answer: Answer) -> bool:
    """Not a fault of the MTA or its milters, which says nothing against the address."""
    is_outage = answer.code in (421, 451) or answer.text.startswith("4.3.")
    return not (answer.is_taken or is_outage)


def _answer(code: int, text: bytes | str) -> Answer:
    shown = text.decode(errors="replace") if isinstance(text, bytes) else text
    return Answer(max(code, 0), " ".join(shown.replace("\0", " ").split())[:300])
