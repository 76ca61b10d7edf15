"""What a scan and an opener say to each other: lines of JSON, and after a request its bytes."""

import msgspec

from postsift.engine.mail.attachments.found import Attachment, Hazard, Shown


class Request(msgspec.Struct):
    name: str
    media_type: str
    encoding: bytes
    size: int
    patient_seconds: float
    most_seconds: float


class Findings(msgspec.Struct, tag=True):
    """Sent before each risky step, so that what was found survives the opener."""

    attachments: list[Attachment] = msgspec.field(default_factory=list)
    hazards: list[Hazard] = msgspec.field(default_factory=list)
    shown: list[Shown] = msgspec.field(default_factory=list)


class Done(msgspec.Struct, tag=True):
    seconds: float
    # Whether the opener waits for another file.
    stays: bool
    # What is wrong with the installation, if a reader could not be loaded.
    fault: str = ""


class Ended(msgspec.Struct, tag=True):
    """From the launcher: the opener is gone. `signal` is 0 if it left of its own accord."""

    signal: int


Reply = Findings | Done | Ended


def line(value: Request | Reply) -> bytes:
    return msgspec.json.encode(value) + b"\n"
