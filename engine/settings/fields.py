"""How a setting is declared. docs/policy.md is generated from these declarations."""

import math
from collections.abc import Callable
from dataclasses import field
from typing import Any, NamedTuple, TypeVar

from postsift.engine.settings.values import Kind, number

OFF = math.inf
Section = TypeVar("Section", bound=type)


class Setting(NamedTuple):
    default: Any
    kind: Kind
    doc: str


# The tables of the policy file, and the keys of its `[points]` table.
SECTIONS: dict[str, type] = {}
POINTS: dict[str, Setting] = {}


def section(name: str) -> Callable[[Section], Section]:
    """Makes a frozen dataclass the table `[name]`. A check reads it as `policy[TheClass]`."""

    def register(settings: Section) -> Section:
        SECTIONS[name] = settings
        return settings

    return register


def setting(default: Any, kind: Kind, doc: str) -> Any:
    return field(default=default, metadata={"setting": Setting(default, kind, doc)})


def points_setting(name: str, default: float, doc: str, kind: Kind | None = None) -> str:
    """Adds a key to `[points]`. A check reads it as `policy.points(name)`."""
    POINTS[name] = Setting(default, kind or number(), doc)
    return name


def settings_of(settings: Any) -> dict[str, Setting]:
    return {name: each.metadata["setting"] for name, each in settings.__dataclass_fields__.items()}
