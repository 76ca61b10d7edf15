"""The demo: a real daemon and the harness, with sample mail sent over SMTP."""

import asyncio
import json
import shutil
import smtplib
from collections.abc import Mapping
from pathlib import Path
from typing import IO, NamedTuple

from postsift.engine.content import STARTER
from postsift.engine.content.explain import most_attended, weightiest
from postsift.engine.content.extract import extract
from postsift.engine.content.model import Model
from postsift.engine.content.model_files import load_model
from postsift.engine.errors import PostsiftError
from postsift.engine.mail.mailboxes import read_paths
from postsift.engine.mail.message import Message, read_message
from postsift.milter.harness.server import Harness
from postsift.milter.harness.trial import trial_daemon
from postsift.sockets import Address

SAMPLES = Path(__file__).parent / "samples"


class SampleResult(NamedTuple):
    """What became of one sample message."""

    subject: str
    reply: str
    action: str
    score: float
    stage: str
    why: str


def tour(folder: Path, environment: Mapping[str, str]) -> list[SampleResult]:
    policy = Path(shutil.copy(SAMPLES / "policy.toml", folder))
    with trial_daemon(folder, policy, environment) as daemon:
        return asyncio.run(_send_all(daemon.milter, folder, daemon.log))


async def _send_all(milter: Address, folder: Path, log: IO[str]) -> list[SampleResult]:
    listener = Address(None, "127.0.0.1", 0).listen()
    harness = Harness(milter, folder / "Maildir", None, lambda queue_id, outcome: None)
    model = load_model(STARTER)

    async def send(raw: bytes) -> SampleResult:
        message, port = read_message(raw), listener.getsockname()[1]
        reply = await asyncio.to_thread(_send, port, message.head.author, raw)
        if reply.startswith("4"):
            raise PostsiftError(f"the daemon failed: {reply}")
        logged = json.loads(log.readline())
        why = logged.get("detail", "").replace(f"{folder}/", "") or _why(model, message, logged)
        return SampleResult(
            message.subject, reply, logged["action"], logged["score"], logged["stage"], why
        )

    results = []
    async with await harness.start(listener):
        for sample in sorted(SAMPLES.glob("[0-9]*")):
            # Which mail is doubtful differs from one starter to the next. So one sample is a
            # mailbox of borderline letters, and the first that is escalated is shown.
            for stored in read_paths([sample]):
                result = await send(stored.raw.replace(b"\n", b"\r\n"))
                if result.stage == "lstm":
                    break
            results.append(result)
    return results


def _send(port: int, sender: str, raw: bytes) -> str:
    with smtplib.SMTP("127.0.0.1", port, "client.example") as smtp:
        try:
            smtp.sendmail(sender, ["inbox@example.org"], raw)
        except smtplib.SMTPRecipientsRefused as refused:
            code, text = next(iter(refused.recipients.values()))
            return f"{code} {text.decode()}"
        except smtplib.SMTPResponseException as refused:
            return f"{refused.smtp_code} {bytes(refused.smtp_error).decode()}"  # type: ignore[arg-type]
    return "250"


def _why(model: Model, message: Message, logged: dict[str, str]) -> str:
    if "CONTENT" not in logged["reasons"]:
        return logged["reasons"]
    extracted = extract(message)
    words = list(weightiest(model, extracted)[0].items())[:4]
    why = logged["reasons"] + ": " + ", ".join(f"{word} {points:+.1f}" for word, points in words)
    if logged["stage"] == "lstm":
        why += "; attention on " + ", ".join(list(most_attended(model, extracted))[:3])
    return why
