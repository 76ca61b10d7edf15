"""Reasons, and the registry of their codes, from which docs/reasons.md is generated."""

from typing import NamedTuple


class Reason(NamedTuple):
    """One thing that was found in one message."""

    code: str
    text: str
    points: float = 0.0


class Code(NamedTuple):
    """A kind of reason. One with default `points` is a key of `[points]`, in lower case."""

    name: str
    meaning: str
    # The check that gives it.
    source: str
    points: float | None
    # Whether its sentence may hold words of the message, which a history without text leaves out.
    quotes_mail: bool

    def because(self, text: str, points: float = 0.0) -> Reason:
        return Reason(self.name, text, points)


CODES: dict[str, Code] = {}


def register(
    name: str, meaning: str, source: str, points: float | None = None, quotes_mail: bool = False
) -> Code:
    if name in CODES:
        raise ValueError(f"the code {name} is taken by {CODES[name].source}")
    CODES[name] = Code(name, meaning, source, points, quotes_mail)
    return CODES[name]
