"""An SMTP server that puts each message through a milter and delivers it to a Maildir."""

import asyncio
import email.utils
import mailbox
import secrets
import socket
from collections.abc import Callable
from pathlib import Path
from typing import Any

from aiosmtpd.smtp import SMTP, Envelope, Session

from postsift.milter.client import MilterClient, Outcome
from postsift.sockets import Address

HOST_NAME = "harness.postsift.invalid"
QUARANTINE = "Quarantine"
_MILTER_SECONDS = 300
_LARGEST_MESSAGE = 200_000_000

# Told the queue id and the outcome of each message, or of each refused recipient.
Report = Callable[[str, Outcome], None]


class Harness:
    def __init__(
        self,
        milter: Address,
        maildir: Path,
        client_ip: str | None,
        report: Report,
        lets_go: bool = False,
    ) -> None:
        """Give `lets_go` only if the daemon's `[quarantine] smtp` is this harness."""
        self.lets_go = lets_go
        for name in ("cur", "new", "tmp"):
            (maildir / name).mkdir(0o700, parents=True, exist_ok=True)
        self.milter = milter
        self.maildir = mailbox.Maildir(maildir)
        self.client_ip = client_ip
        self.report = report

    async def start(self, listener: socket.socket) -> asyncio.Server:
        return await asyncio.get_running_loop().create_server(
            lambda: _Server(_Connection(self)), sock=listener
        )


class _Server(SMTP):
    # Real MTAs take lines far longer than the standard allows.
    line_length_limit = _LARGEST_MESSAGE

    def __init__(self, connection: "_Connection") -> None:
        super().__init__(
            connection, hostname=HOST_NAME, enable_SMTPUTF8=True, data_size_limit=_LARGEST_MESSAGE
        )

    def connection_lost(self, error: Exception | None) -> None:
        self.event_handler.close()
        super().connection_lost(error)


class _Connection:
    """aiosmtpd's hooks. Like an MTA, it keeps one milter connection for one SMTP connection."""

    def __init__(self, harness: Harness) -> None:
        self._harness = harness
        self._client: MilterClient | None = None
        self._is_in_message = False

    def close(self) -> None:
        if client := self._client:
            self._client = None
            asyncio.get_running_loop().run_in_executor(None, client.close)

    async def handle_exception(self, error: Exception) -> str:
        self.close()
        reply = f"451 4.7.1 The milter at {self._harness.milter} failed: {error}"
        self._harness.report("NOQUEUE", Outcome(reply))
        return reply

    async def handle_MAIL(
        self, server: SMTP, session: Session, envelope: Envelope, address: str, options: list[str]
    ) -> str:
        sender = "" if address == "<>" else address
        if refusal := await asyncio.to_thread(self._begin, session, sender, options):
            return self._refused(refusal)
        envelope.mail_from = address
        return "250 2.1.0 Ok"

    async def handle_RCPT(
        self, server: SMTP, session: Session, envelope: Envelope, address: str, options: list[str]
    ) -> str:
        if refusal := await asyncio.to_thread(self._connected().rcpt, address):
            return self._refused(refusal)
        envelope.rcpt_tos.append(address)
        return "250 2.1.5 Ok"

    async def handle_DATA(self, server: SMTP, session: Session, envelope: Envelope) -> str:
        queue_id = secrets.token_hex(5).upper()
        outcome = await asyncio.to_thread(self._finish, session, envelope, queue_id)
        self._harness.report(queue_id, outcome)
        return outcome.refusal or f"250 2.0.0 Ok: queued as {queue_id}"

    def _refused(self, reply: str) -> str:
        self._harness.report("NOQUEUE", Outcome(reply))
        return reply

    def _connected(self) -> MilterClient:
        if not self._client:
            raise ConnectionError("it has closed the connection")
        return self._client

    def _ip(self, session: Session) -> str:
        peer: Any = session.peer
        return self._harness.client_ip or str(peer[0])

    def _begin(self, session: Session, sender: str, options: list[str]) -> str | None:
        refusal = None
        if not self._client:
            self._client = MilterClient(
                self._harness.milter.connect(_MILTER_SECONDS), self._harness.lets_go
            )
            refusal = self._client.connect(self._ip(session))
        elif self._is_in_message:
            self._client.abort()
        self._is_in_message = True
        refusal = refusal or self._client.helo(session.host_name or "")
        return refusal or self._client.mail(sender, *options)

    def _finish(self, session: Session, envelope: Envelope, queue_id: str) -> Outcome:
        outcome = self._connected().send_message(envelope.original_content or b"", queue_id)
        self._is_in_message = False
        if outcome.refusal or outcome.is_discarded:
            return outcome
        # As with Postfix, the milter does not see this header.
        helo = "".join(c if c.isalnum() or c in ".-" else "?" for c in session.host_name or "")
        received = (
            f"Received: from {helo} ([{self._ip(session)}])\n\tby {HOST_NAME} with ESMTP id "
            f"{queue_id};\n\t{email.utils.formatdate(localtime=True)}\n"
        )
        if self._harness.lets_go:  # so that the copies of a split message can be told apart
            left = [to for to in envelope.rcpt_tos if f"<{to}>" not in outcome.dropped]
            received = "".join(f"Delivered-To: {to}\n" for to in left) + received
        maildir = self._harness.maildir
        folder = maildir.add_folder(QUARANTINE) if outcome.quarantine else maildir
        folder.add(
            received.encode(errors="surrogateescape") + outcome.message().replace(b"\r\n", b"\n")
        )
        return outcome
