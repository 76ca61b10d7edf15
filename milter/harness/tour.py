"""The demo: a real daemon and the harness, with sample mail sent over SMTP."""

import asyncio
import json
import shutil
import smtplib
import subprocess
import sys
from pathlib import Path
from typing import IO, NamedTuple

from postsift.engine.content.explain import most_attended, weightiest
from postsift.engine.content.extract import extract
from postsift.engine.content.model import Model
from postsift.engine.content.model_files import STARTER, load_model
from postsift.engine.errors import PostsiftError
from postsift.engine.mail.message import Message, read_message
from postsift.milter.harness.server import Harness
from postsift.sockets import Address

SAMPLES = Path(__file__).parent / "samples"


class Stop(NamedTuple):
    subject: str
    reply: str
    action: str
    score: float
    stage: str
    why: str


def tour(folder: Path) -> list[Stop]:
    milter = Address(folder / "milter.sock")
    policy = shutil.copy(SAMPLES / "policy.toml", folder)
    command = [sys.executable, "-m", "postsift", "serve", "--workers=1", "--log-format=json"]
    command += [f"--listen={milter}", f"--policy={policy}", f"--state={folder}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as daemon:
        try:
            assert daemon.stderr
            if "listening" not in (first := daemon.stderr.readline()):
                raise PostsiftError(f"the daemon did not start: {first.strip()}")
            return asyncio.run(_send_all(milter, folder, daemon.stderr))
        finally:
            daemon.terminate()


async def _send_all(milter: Address, folder: Path, log: IO[str]) -> list[Stop]:
    listener = Address(None, "127.0.0.1", 0).listen()
    harness = Harness(milter, folder / "Maildir", None, lambda queue_id, outcome: None)
    model = load_model(STARTER)
    stops = []
    async with await harness.start(listener):
        for sample in sorted(SAMPLES.glob("*.eml")):
            raw = sample.read_bytes().replace(b"\n", b"\r\n")
            message = read_message(raw)
            port = listener.getsockname()[1]
            reply = await asyncio.to_thread(_send, port, message.head.author, raw)
            if reply.startswith("4"):
                raise PostsiftError(f"the daemon failed: {reply}")
            logged = json.loads(log.readline())
            why = logged.get("detail", "").replace(f"{folder}/", "") or _why(model, message, logged)
            stops.append(
                Stop(
                    message.subject, reply, logged["action"], logged["score"], logged["stage"], why
                )
            )
    return stops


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
    read = extract(message)
    words = list(weightiest(model, read)[0].items())[:4]
    why = logged["reasons"] + ": " + ", ".join(f"{word} {points:+.1f}" for word, points in words)
    if logged["stage"] == "lstm":
        why += "; attention on " + ", ".join(list(most_attended(model, read))[:3])
    return why
