"""What another filter's settings come to, in the policy's terms."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from postsift.engine.origin.globs import is_glob
from postsift.engine.origin.lists import Key, parse_entry
from postsift.engine.policy.reach import overreach

ListName = Literal["allow", "allow_unverified", "block", "trusted_relays"]
# The keys of one `[[rules]]` table.
RuleTable = dict[str, Any]


class NotCarried(Exception):
    """The text says why."""


class Line(NamedTuple):
    file: Path
    number: int
    text: str

    def __str__(self) -> str:
        return f"{self.file}, line {self.number}" if self.number else str(self.file)


class Remark(NamedTuple):
    line: Line
    text: str


class PlannedRule(NamedTuple):
    table: RuleTable
    line: Line
    description: str = ""


@dataclass
class Plan:
    # Whether senders that the old filter took at their word still need no proof.
    trusts_senders: bool = False
    entries: dict[ListName, dict[Key, Line]] = field(default_factory=dict)
    # By section and name.
    settings: dict[tuple[str, str], tuple[float | str, Line]] = field(default_factory=dict)
    # The points by which a recipient's thresholds are above the site's.
    leeway: dict[str, tuple[float, Line]] = field(default_factory=dict)
    rules: list[PlannedRule] = field(default_factory=list)
    # Lines that were carried, but now mean something else.
    changed: list[Remark] = field(default_factory=list)
    left: list[Remark] = field(default_factory=list)

    @contextmanager
    def trying(self, line: Line, item: str = "") -> Iterator[None]:
        try:
            yield
        except NotCarried as cause:
            self.leave(line, f"{item}: {cause}" if item else str(cause))

    def leave(self, line: Line, why: str) -> None:
        self.left.append(Remark(line, why))

    def note(self, line: Line, how: str) -> None:
        self.changed.append(Remark(line, how))

    def add(self, name: ListName, key: Key, line: Line) -> None:
        self.entries.setdefault(name, {}).setdefault(key, line)
        if name == "block":
            self.note(line, "blocked mail is refused during the SMTP exchange")
        elif isinstance(key, str):
            self.note(
                line, "an allow entry is matched against From and the envelope, with any +tag"
            )

    def allow_unproven(self, key: Key, line: Line) -> None:
        self.add("allow_unverified" if self.trusts_senders else "allow", key, line)
        if not self.trusts_senders:
            self.note(line, "the sender must now pass SPF or DKIM; --unverified keeps the old way")

    def trust_relay(self, key: Key, line: Line) -> None:
        if fault := overreach("trusted_relays", key, set()):
            raise NotCarried(f"it {fault}, and a trusted relay can name any client")
        self.add("trusted_relays", key, line)

    def set_points(self, section: str, name: str, value: object, line: Line) -> None:
        self.settings[section, name] = number(value), line
        self.note(line, "postsift gives its own points: see `postsift history --compare`")

    def give_leeway(self, recipient: Key, points: float, line: Line) -> None:
        if not isinstance(recipient, str) or is_glob(recipient):
            raise NotCarried("a recipient must be an address, a domain or *.domain")
        self.leeway[recipient] = self.leeway.get(recipient, (0.0,))[0] + points, line


def entry(text: str) -> Key:
    try:
        if "\ufffd" in text or not text.isprintable():
            raise ValueError("it is not UTF-8 text")
        return parse_entry(text)
    except ValueError as error:
        raise NotCarried(str(error)) from None


def number(value: object) -> float:
    try:
        if math.isfinite(found := float(str(value))):
            return found
    except ValueError:
        pass
    raise NotCarried(f"{str(value)[:40]!r} is not a number")
