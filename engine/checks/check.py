"""What a check is: its steps, each in a phase, and its reason codes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto
from typing import NamedTuple

from postsift.engine.context import Context, Recollection
from postsift.engine.reasons import CODES, Code, Reason, Strength, register
from postsift.engine.settings.fields import points_setting
from postsift.engine.settings.policy import Policy

Run = Callable[[Context], None]
Recall = Callable[[Context, Recollection], None]


class Phase(IntEnum):
    # Only the envelope is known. A step may set a recipient's `refusal`.
    RCPT = auto()
    # The header block is known too.
    HEADER = auto()
    # The body is read. Skipped when the lists have decided for every recipient.
    BODY = auto()
    # The score is known, and what is left to do differs between recipients.
    AFTER = auto()
    # For all mail: allowed, exempt and past its deadline too. A step may `overrule` the rest, and
    # must watch the clock itself.
    FINAL = auto()


class Needs(Enum):
    """What a check must have to judge a message again, as a preview on the history does."""

    ENVELOPE = auto()
    TEXT = auto()
    # The whole message, or what DNS said at the time. Its stored reasons are used instead.
    ORIGINAL = auto()


class Step(NamedTuple):
    run: Run
    is_wanted: Callable[[Policy], object] | None


@dataclass
class Check:
    name: str
    needs: Needs = Needs.ORIGINAL
    # Without an essential check a message counts as unscanned, unless others find it to be spam.
    is_essential: bool = False
    # Whether its reasons' sentences may hold words of the message.
    quotes_mail: bool = True
    steps: dict[Phase, Step] = field(default_factory=dict)
    _recall: Recall | None = None

    def code(
        self, name: str, meaning: str, points: float | None = None, strength: Strength = "soft"
    ) -> Code:
        """Declares a reason code. With `points` it is also a key of the policy's `[points]`."""
        if points is not None:
            points_setting(name.lower(), points, meaning)
        return register(name, meaning, self.name, points, self.quotes_mail, strength)

    def at(
        self, phase: Phase, when: Callable[[Policy], object] | None = None
    ) -> Callable[[Run], Run]:
        """Declares the step for a phase, which runs only under policies for which `when` holds."""

        def declare(run: Run) -> Run:
            self.steps[phase] = Step(run, when)
            return run

        return declare

    def recalls(self, recall: Recall) -> Recall:
        """Declares how stored reasons are used again, where adding them is not enough."""
        self._recall = recall
        return recall

    def own(self, reasons: Iterable[Reason]) -> list[Reason]:
        return [r for r in reasons if r.code in CODES and CODES[r.code].source == self.name]

    def run(self, phase: Phase, context: Context) -> None:
        past = context.recollection
        if past is None or self._can_run_again(phase, past):
            self.steps[phase].run(context)
        elif phase is Phase.HEADER:
            return
        elif self._recall:
            self._recall(context, past)
        else:
            for name, text, points in self.own(past.reasons):
                context.add(CODES[name], text, points if CODES[name].points is None else None)

    def _can_run_again(self, phase: Phase, past: Recollection) -> bool:
        if self.needs is Needs.ORIGINAL:
            # Of mail that the lists decided, the kept text is all that there is to go by.
            return phase is not Phase.HEADER and past.message is not None and not past.reasons
        return self.needs is Needs.ENVELOPE or past.message is not None
