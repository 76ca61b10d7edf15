"""Writes a plan into the policy file. What is there already is not written again."""

import json
import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from postsift.engine.checks.greylist import GreylistSettings
from postsift.engine.checks.rules import Rule, Rules
from postsift.engine.files import Verbatim, locked_folder, read_text, write_atomically
from postsift.engine.importing.plan import ListName, NotCarried, Plan, PlannedRule
from postsift.engine.origin.lists import Key
from postsift.engine.origin.standing import Lists
from postsift.engine.policy import edit
from postsift.engine.policy.lint import warnings
from postsift.engine.policy.list_files import line_entry
from postsift.engine.policy.load import PolicyError, parse_policy
from postsift.engine.policy.splice import Splicer
from postsift.engine.settings.policy import Policy

# Longer lists get a file of their own.
_MOST_IN_THE_POLICY = 500


@dataclass
class Written:
    changes: list[str] = field(default_factory=list)
    # How many entries, settings and rules the policy had already.
    present: int = 0
    # What `policy check` now says, and did not before.
    warnings: list[str] = field(default_factory=list)


def write(plan: Plan, path: Path, recipient: str | None, is_real: bool) -> Written:
    with locked_folder(path.resolve().parent):
        source = Verbatim.read(path)
        writer = _Writer(plan, path, source.text, recipient)
        writer.settings()
        writer.rules()
        writer.lists(is_real)
        before = {_without_line(each) for each in warnings(writer.before)}
        after = warnings(parse_policy(writer.text, path))
        writer.written.warnings = [each for each in after if _without_line(each) not in before]
        if is_real and writer.text != source.text:
            source.write(path, writer.text)
        return writer.written


def _without_line(warning: str) -> str:
    return re.sub(r", line \d+", "", warning)


class _Writer:
    def __init__(self, plan: Plan, path: Path, text: str, recipient: str | None) -> None:
        self._plan, self._path, self._recipient = plan, path, recipient
        self.text, self.written = text, Written()
        self.before = parse_policy(text, path)

    def settings(self) -> None:
        for (section, name), (value, line) in self._plan.settings.items():
            with self._plan.trying(line):
                if section != "actions" or name == "subject_prefix":
                    self._require_whole_site()
                self._set(section, name, value, self._recipient)
        site = parse_policy(self.text, self._path).actions
        for recipient, (points, line) in self._plan.leeway.items():
            with self._plan.trying(line):
                self._require_whole_site()
                # A recipient that only spammers write to is tagged sooner, but no more is refused.
                for name in ("tag", "quarantine", "reject")[: 3 if points > 0 else 1]:
                    if name == "tag" or getattr(site, name) < math.inf:
                        self._set("actions", name, getattr(site, name) + points, recipient)
                self._plan.note(line, "it became thresholds for that recipient")

    def rules(self) -> None:
        known = {rule.name.upper(): rule for rule in self.before[Rules]}
        lines: list[str] = []
        refused: set[str] = set()
        for planned in self._plan.rules:
            name = planned.table["name"]
            refused.add(name)
            with self._plan.trying(planned.line):
                self._require_whole_site()
                tests = [planned.table, *_listed(planned.table.get("unless", []))]
                needed = sorted({each for test in tests for each in test.get("reasons", ())})
                if missing := refused.intersection(needed):
                    raise NotCarried(f"it uses {min(missing)}, which was not carried")
                rule, there = self._checked(planned, needed), known.get(name.upper())
                if there and _meaning(there) != _meaning(rule):
                    raise NotCarried(f"the policy has another rule named {name}, which stays")
                refused.remove(name)
                self.written.present += bool(there)
                if not there:
                    known[name.upper()] = rule
                    lines += ["", *_rule_lines(planned)]
                    self.written.changes.append(f"rule {name}")
        if lines:
            self.text = Splicer(self.text).with_lines(lines[1:])

    def lists(self, is_real: bool) -> None:
        for name, entries in self._plan.entries.items():
            if name == "trusted_relays" and self._recipient:
                for line in entries.values():
                    with self._plan.trying(line):
                        self._require_whole_site()
                continue
            new = [key for key in entries if not self._has(name, key)]
            self.written.present += len(entries) - len(new)
            if not new:
                continue
            place = f"{name} for {self._recipient}" if self._recipient else f"origin.{name}"
            shown = ", ".join(map(str, new[:5])) + f" and {len(new) - 5:,} more" * (len(new) > 5)
            if len(new) > _MOST_IN_THE_POLICY and name in ("allow", "block"):
                filed = set(filter(_fits_a_list_file, new))
                place += f", in {self._to_file(name, [k for k in new if k in filed], is_real)}"
                new = [key for key in new if key not in filed]
            if new:
                self._add(name, list(map(str, new)))
            self.written.changes.append(f"{place}: {shown}")

    def _has(self, name: ListName, key: Key) -> bool:
        policy = self.before
        if name == "trusted_relays":
            return any(key in each.lines for each in policy.trusted_relays)
        override = policy.overrides.get(self._recipient or "")
        lists = (override.lists if override else Lists()) if self._recipient else policy.lists
        return any(key in each.lines for each in getattr(lists, name))

    def _to_file(self, name: str, keys: list[Key], is_real: bool) -> Path:
        owner = re.sub(r"[^\w@.-]", "_", f"-{self._recipient}") if self._recipient else ""
        file = self._path.parent / f"imported-{name}{owner}.list"
        if is_real:
            old = read_text(file).rstrip("\n") + "\n" if file.exists() else ""
            text = old + "".join(f"{key}\n" for key in keys)
            write_atomically(file, text.encode(), self._path.stat().st_mode & 0o666)
            if file not in self.before.files:
                self._add(f"{name}_files", [file.name])
        return file

    def _add(self, name: str, items: list[str]) -> None:
        self.text = edit.with_items(self.text, self._path, name, items, self._recipient)

    def _set(self, section: str, name: str, value: float | str, recipient: str | None) -> None:
        policy = self.before
        old = getattr(policy[GreylistSettings] if section == "greylist" else policy.actions, name)
        if recipient:
            own = policy.overrides.get(recipient)
            old = own.thresholds.get(name) if own else None
        if old == value:
            self.written.present += 1
            return
        text = edit.with_value(self.text, self._path, section, name, _plain(value), recipient)
        if not recipient:
            self._parsed(text)
        self.text = text
        place = f"{name} for {recipient}" if recipient else f"{section}.{name}"
        was = "" if old is None else f" (was {_toml(_plain(old))})"
        self.written.changes.append(f"{place} = {_toml(_plain(value))}{was}")

    def _checked(self, planned: PlannedRule, needed: list[str]) -> Rule:
        stand_ins = [f"[[rules]]\nname = '{each}'\ntext = 'x'\npoints = 0" for each in needed]
        return self._parsed("\n".join([*stand_ins, *_rule_lines(planned)]))[Rules][-1]

    def _parsed(self, text: str) -> Policy:
        try:
            return parse_policy(text, self._path)
        except PolicyError as error:
            first = str(error).partition("\n")[0]
            raise NotCarried(re.sub(r"^.*?, line \d+: ", "", first)) from None

    def _require_whole_site(self) -> None:
        if self._recipient:
            raise NotCarried("it would hold for the whole site, and not for one recipient")


def _meaning(rule: Rule) -> object:
    return rule.conditions, rule.points, rule.action


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _fits_a_list_file(key: Key) -> bool:
    """There, quotes and a leading # mean something else."""
    try:
        return line_entry(str(key)) == key
    except ValueError:
        return False


def _plain(value: float | str) -> float | str:
    return False if value == math.inf else value


def _rule_lines(planned: PlannedRule) -> list[str]:
    about = f"{planned.description} ({planned.line})" if planned.description else str(planned.line)
    comment = "".join(letter if letter.isprintable() else " " for letter in about)
    return [f"# {comment}", "[[rules]]", *(f"{k} = {_toml(v)}" for k, v in planned.table.items())]


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{json.dumps(k)} = {_toml(v)}" for k, v in value.items()) + " }"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    if isinstance(value, str) and "\\" in value and "'" not in value and value.isprintable():
        return f"'{value}'"
    return json.dumps(value, ensure_ascii=False)
