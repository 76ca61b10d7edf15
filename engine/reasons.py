"""Reasons, and the registry of their codes, from which docs/reasons.md is generated."""

from typing import Literal, NamedTuple

# No credit counts against a hard finding. An inexcusable one also sets an allow entry aside.
Strength = Literal["soft", "hard", "inexcusable"]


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
    strength: Strength = "soft"

    def because(self, text: str, points: float = 0.0) -> Reason:
        return Reason(self.name, text, points)


CODES: dict[str, Code] = {}


def register(
    name: str,
    meaning: str,
    source: str,
    points: float | None = None,
    quotes_mail: bool = False,
    strength: Strength = "soft",
) -> Code:
    if name in CODES:
        raise ValueError(f"the code {name} is taken by {CODES[name].source}")
    CODES[name] = Code(name, meaning, source, points, quotes_mail, strength)
    return CODES[name]


def is_hard(reason: Reason) -> bool:
    """Zero points switch a code off."""
    return reason.points > 0 and reason.code in CODES and CODES[reason.code].strength != "soft"
