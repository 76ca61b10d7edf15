"""What reading a file can find."""

from typing import Literal, NamedTuple

from postsift.engine.mail.links import Link

Danger = Literal["program", "disk-image", "sign-in", "macros", "encrypted", "script", "bomb"]


class Attachment(NamedTuple):
    """A file of the message. One inside a container has its path there as its name."""

    name: str
    media_type: str


class Hazard(NamedTuple):
    danger: Danger
    name: str
    # Completes a sentence that begins with the file's name.
    why: str


class Shown(NamedTuple):
    """What someone who opens the file can read and follow."""

    text: str
    links: list[Link]


class File(NamedTuple):
    """A file to look into. `data` is only its start, or nothing, if no more is needed or known."""

    name: str
    media_type: str = ""
    data: bytes = b""
    # It lies among source code or the parts of a saved page, where scripts are at home.
    in_project: bool = False


Found = Attachment | Hazard | Shown


def ending_of(name: str) -> str:
    # Windows drops trailing dots and spaces from a name.
    _, dot, ending = name.rstrip(". ").rpartition(".")
    return ending.lower() if dot else ""
