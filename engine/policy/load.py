"""Reads a policy file, and reports all of its mistakes at once."""

import json
import tomllib
from dataclasses import fields, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from postsift.engine.checks.authentication import AuthenticationSettings
from postsift.engine.checks.corrections import FeedbackSettings
from postsift.engine.checks.rules import Conditions, Rule, Rules
from postsift.engine.errors import PostsiftError
from postsift.engine.files import Verbatim, with_plain_line_ends
from postsift.engine.origin.account_keys import hide_keys
from postsift.engine.origin.globs import is_glob
from postsift.engine.origin.lists import EntryList, parse_entry
from postsift.engine.origin.standing import Lists
from postsift.engine.policy.alias_files import alias_file, read_alias_file
from postsift.engine.policy.lines import LineFinder, stray_bytes
from postsift.engine.policy.list_files import read_list_file
from postsift.engine.reasons import CODES
from postsift.engine.settings import summary, web  # noqa: F401  (they register sections)
from postsift.engine.settings.aliases import Aliases
from postsift.engine.settings.dns import Dns
from postsift.engine.settings.fields import POINTS, SECTIONS, Setting, settings_of
from postsift.engine.settings.policy import Override, Policy
from postsift.engine.settings.sections import (
    Actions,
    History,
    ListSettings,
    Origin,
    RecipientSettings,
    Thresholds,
)
from postsift.engine.settings.site import SiteSettings

_KEYS = {name: settings_of(section) for name, section in SECTIONS.items()} | {"points": POINTS}
_TABLES = sorted([*_KEYS, "recipients", "rules"])
_OWNERS = {key: name for name, keys in reversed(_KEYS.items()) for key in keys}
_AFTER_RULES = (
    "evidence",
    "corrections",
    "traps",
    "clamav",
    "greylist",
    "outbound",
    "inbound",
    "verdict",
)


class PolicyError(PostsiftError):
    def __init__(self, mistakes: list[str], files: tuple[Path, ...]) -> None:
        super().__init__("\n".join(mistakes))
        self.files = files


def load_policy(path: Path | None) -> Policy:
    return parse_policy(Verbatim.read(path).text, path) if path else Policy()


def parse_policy(text: str, path: Path) -> Policy:
    text = with_plain_line_ends(text)
    if mistakes := stray_bytes(text, path, "value"):
        raise PolicyError(mistakes, (path,))
    try:
        document = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise PolicyError([f"{path}: not valid TOML: {error}"], (path,)) from error
    return _Loader(path, text).load(document)


class _Loader:
    def __init__(self, path: Path, text: str) -> None:
        self.path = path
        self.lines = LineFinder(text)
        self.files = [path]
        self.mistakes: list[str] = []
        self.warnings = stray_bytes(text, path, "comment")

    def load(self, document: dict[str, Any]) -> Policy:
        tables = self._known(document, _TABLES)
        given = {
            name: self._table(tables.get(name, {}), keys, name) for name, keys in _KEYS.items()
        }
        sections = {section: section(**given[name]) for name, section in SECTIONS.items()}
        sections[Rules] = self._rules(tables.get("rules", []))
        origin, tell_networks = sections.pop(Origin), sections[FeedbackSettings].tell_networks
        policy = Policy(
            sections.pop(Actions),
            origin,
            sections.pop(Dns),
            sections.pop(History),
            {section: found for section, found in sections.items() if found != section()},
            {key: worth for key, worth in given["points"].items() if worth != POINTS[key].default},
            lists=self._lists(origin, "origin"),
            overrides=self._overrides(tables.get("recipients", {})),
            skip_networks=self._entries(origin.skip_networks, "origin", "skip_networks"),
            trusted_relays=self._entries(origin.trusted_relays, "origin", "trusted_relays"),
            tell_networks=self._entries(tell_networks, "feedback", "tell_networks"),
            aliases=self._aliases(sections[SiteSettings].aliases, origin.recipient_delimiter),
        )
        authentication = policy[AuthenticationSettings]
        if authentication.trusted_verifier == authentication.header_id:
            self._mistake(
                "must differ from postsift's own id", "authentication", "trusted_verifier"
            )
        if policy.dns.enabled and policy.dns.timeout >= policy.actions.deadline:
            # Slow DNS must never look like a failed scan.
            policy = replace(policy, dns=replace(policy.dns, timeout=policy.actions.deadline / 2))
        if self.mistakes:
            raise PolicyError(self.mistakes, tuple(self.files))
        return replace(policy, files=tuple(self.files), warnings=tuple(self.warnings))

    def _mistake(self, text: str, *where: str, value: object = None) -> None:
        line = self.lines.find(*where, *([value] if isinstance(value, str) else []))
        shown = "" if value is None else " = " + json.dumps(value, default=str, ensure_ascii=False)
        setting = ".".join(hide_keys(name) for name in where)
        shown = hide_keys(shown, is_about_zones=where[-1].lower() in ("dns", "blocklists"))
        self.mistakes.append(f"{self.path}, line {line}: {setting}{shown[:100]}: {text}")

    def _known(self, table: Any, names: list[str], *where: str) -> dict[str, Any]:
        if not isinstance(table, dict):
            self._mistake("must be a table", *where, value=table)
            return {}
        known = {}
        for key, value in table.items():
            name = key.lower()
            if name in known:
                self._mistake("is set twice", *where, key)
            elif name in names:
                known[name] = value
            else:
                close = get_close_matches(name, names, 1)
                hint = f"did you mean {close[0]}? " if close else ""
                hint = f"it belongs under [{_OWNERS[name]}]. " if name in _OWNERS else hint
                self._mistake(f"unknown key; {hint}Allowed: {', '.join(names)}", *where, key)
        return known

    def _table(self, table: Any, keys: dict[str, Setting], *where: str) -> dict[str, Any]:
        converted = {}
        for key, value in self._known(table, list(keys), *where).items():
            kind, good = keys[key].kind, []
            if kind.is_list and not isinstance(value, list):
                self._mistake(f"must be {kind.allowed}", *where, key, value=value)
                continue
            for item in value if kind.is_list else [value]:
                try:
                    good.append(kind.convert(item))
                except ValueError as error:
                    self._mistake(str(error) or f"must be {kind.allowed}", *where, key, value=item)
            if good:
                converted[key] = tuple(good) if kind.is_list else good[0]
        return converted

    def _entries(self, entries: tuple[str, ...], *where: str) -> tuple[EntryList, ...]:
        listed = EntryList(str(self.path))
        for entry in entries:
            listed.add(parse_entry(entry), self.lines.find(*where, entry))
        return (listed,) if entries else ()

    def _files(self, names: tuple[str, ...], *where: str) -> tuple[EntryList, ...]:
        lists = []
        for name in names:
            self.files.append(self.path.parent / name)
            try:
                entries, mistakes, warnings = read_list_file(self.files[-1])
            except PostsiftError as error:
                self._mistake(str(error), *where, value=name)
                continue
            self.mistakes += mistakes
            self.warnings += warnings
            lists += [entries] if entries.lines else []
        return tuple(lists)

    def _aliases(self, names: tuple[str, ...], delimiters: str) -> Aliases:
        targets: dict[str, str] = {}
        for name in names:
            self.files.append(self.path.parent / alias_file(name))
            try:
                found, mistakes = read_alias_file(self.files[-1])
            except PostsiftError as error:
                self._mistake(str(error), "site", "aliases", value=name)
                continue
            self.mistakes += mistakes
            targets = found | targets
        return Aliases(targets, delimiters)

    def _lists(self, given: ListSettings, *where: str) -> Lists:
        return Lists(
            self._entries(given.allow, *where, "allow")
            + self._files(given.allow_files, *where, "allow_files"),
            self._entries(given.allow_unverified, *where, "allow_unverified"),
            self._entries(given.block, *where, "block")
            + self._files(given.block_files, *where, "block_files"),
        )

    def _overrides(self, tables: Any) -> dict[str, Override]:
        overrides = {}
        names = [name.lower() for name in tables] if isinstance(tables, dict) else []
        for name, table in self._known(tables, names, "recipients").items():
            try:
                key = parse_entry(name)
            except ValueError:
                key = ""
            if not key or not isinstance(key, str) or is_glob(key) or key in overrides:
                form = "must be an address, a domain or *.domain, in quotes and given once"
                self._mistake(form, "recipients", name)
                continue
            given = self._table(table, settings_of(RecipientSettings), "recipients", name)
            thresholds = {f.name: given[f.name] for f in fields(Thresholds) if f.name in given}
            lists = self._lists(RecipientSettings(**given), "recipients", name)
            overrides[key] = Override(thresholds, lists)
        return overrides

    def _rules(self, tables: Any) -> Rules:
        if not isinstance(tables, list):
            self._mistake("each rule starts with [[rules]], in double brackets", "rules")
            return Rules()
        rules: list[Rule] = []
        for number, table in enumerate(tables, 1):
            before, where = len(self.mistakes), ("rules", str(number))
            given = self._conditions(table, Rule, rules, *where)
            unless = given.get("unless", [])
            given["unless"] = tuple(
                Conditions(**self._conditions(each, Conditions, rules, *where, "unless"))
                for each in (unless if isinstance(unless, list) else [unless])
            )
            rule, empty = Rule(**given), Conditions().as_written
            has_effect = "points" in given or "action" in given
            complete = rule.name and has_effect and (rule.as_written != empty or rule.unless)
            if len(self.mistakes) == before and any(c.as_written == empty for c in rule.unless):
                self._mistake("needs at least one condition", *where, "unless")
            if not complete and len(self.mistakes) == before:
                line = self.lines.find(str(number), "rules")
                self.mistakes.append(
                    f"{self.path}, line {line}: rules.{number}: a rule needs a name, at least one "
                    "pattern or other condition, and points or an action"
                )
            rules.append(rule)
        return Rules(rules)

    def _conditions(
        self, table: Any, kind: type[Conditions], earlier: list[Rule], *where: str
    ) -> dict[str, Any]:
        given = self._table(table, settings_of(kind), *where)
        codes = [name for name, code in CODES.items() if code.source not in _AFTER_RULES]
        known = {name.upper(): name for name in (*codes, *(rule.name for rule in earlier))}
        for name in given.get("reasons", ()):
            if name.upper() not in known:
                close = get_close_matches(name.upper(), known, 1)
                hint = f"; did you mean {known[close[0]]}?" if close else ""
                text = f"is no earlier rule, and no code that is given before the rules{hint}"
                self._mistake(text, *where, "reasons", value=name)
        if "reasons" in given:
            given["reasons"] = tuple(known.get(name.upper(), name) for name in given["reasons"])
        return given
