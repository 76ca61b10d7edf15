"""Reads what an admin has set for rspamd: local.d, override.d, and the maps that they name."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from postsift.engine.errors import PostsiftError
from postsift.engine.files import read_text
from postsift.engine.importing import rules, ucl
from postsift.engine.importing.plan import (
    Line,
    NotCarried,
    Plan,
    PlannedRule,
    RuleTable,
    entry,
    number,
)
from postsift.engine.importing.ucl import Keys, Setting
from postsift.engine.mail.addresses import organisation
from postsift.engine.networks import Network
from postsift.engine.origin.globs import has_wildcard
from postsift.engine.origin.lists import Key

_LAYERS = ("local.d", "override.d")
_CONFIGURATION = re.compile(r"\$\{?(?:LOCAL_)?CONFDIR\}?|^/(?:usr/local/)?etc/rspamd(?=/)")
_THRESHOLDS = {
    "add_header": ("actions", "tag"),
    "rewrite_subject": ("actions", "tag"),
    "quarantine": ("actions", "quarantine"),
    "reject": ("actions", "reject"),
    "greylist": ("greylist", "points"),
}
_ACTIONS = {"accept": "accept", "no_action": "accept", "reject": "reject", "add_header": "tag"}
_OF_A_MAP = {
    *"type map filter header action prefilter score symbol description regexp glob".split(),
    *"extract_from message group multi one_shot".split(),
}
_DOMAIN_FILTERS = ("email:domain", "email:domain:tld")
_ATOM = re.compile(r"(?:([\w-]+)=)?/((?:[^/\\]|\\.)*)/([A-Za-z]*)(?:\{(\w+)\})?")
_WORDS = {"and": "&&", "&": "&&", "&&": "&&", "or": "||", "|": "||", "||": "||", "not": "!"}
_MAP_FILE = re.compile(r"[\w+]+://|\$|\./|/.*/(?![imsxu]*$)|.*\.(?:map|list|inc|txt)$")
_MOST_IN_A_RULE = 1000

Block = dict[str, list[Setting]]


def read(path: Path, plan: Plan) -> None:
    _Reader(path.absolute(), plan).read()


class _Reader:
    def __init__(self, path: Path, plan: Plan) -> None:
        self._path, self._plan = path, plan
        folder = path if path.is_dir() else path.parent
        self._root = folder.parent if folder.name in _LAYERS else folder
        self._weights: dict[str, Setting] = {}

    def read(self) -> None:
        blocks: dict[Keys, Block] = defaultdict(lambda: defaultdict(list))
        actions = {}
        for setting in self._settings():
            keys = setting.keys
            if keys[0] in ("multimap", "regexp") and len(keys) > 2:
                blocks[keys[:2]][keys[2]].append(setting)
            elif keys[0] == "actions" and keys[2:] in ((), ("score",)) and keys[1:]:
                actions[keys[1].replace(" ", "_")] = setting
            elif keys[-3:-2] in (("symbols",), ("symbol",)) and keys[-1] in ("weight", "score"):
                self._weights[keys[-2]] = setting
            elif keys in (("options", "local_addrs"), ("options", "local_networks")):
                with self._plan.trying(setting.line):
                    self._local_networks(setting)
            else:
                self._plan.leave(setting.line, "postsift has no such setting")
        self._thresholds(actions)
        for (module, name), block in blocks.items():
            settings = [each for some in block.values() for each in some]
            try:
                (self._multimap if module == "multimap" else self._regexp)(name, block)
            except NotCarried as cause:
                first, *others = sorted({each.line for each in settings})
                self._plan.leave(first, f"{name}: {cause}")
                for line in others:
                    self._plan.leave(line, f"it is part of {name}")
        for name, setting in self._weights.items():
            self._plan.leave(setting.line, f"postsift has no symbol {name}")

    def _files(self) -> list[Path]:
        """In rising order of priority. Of the stock files only the thresholds are read."""
        path = self._path
        if not path.is_dir() and path.name != "rspamd.conf":
            return [path]
        root = path if path.is_dir() else path.parent
        local, override = (_visible(root / name) for name in _LAYERS)
        found = [root / "actions.conf", *local, root / "rspamd.conf.local", *override]
        found += [root / "rspamd.conf.override", root / "rspamd.local.lua"]
        if not any((root / name).exists() for name in ("rspamd.conf", *_LAYERS)):
            found = _visible(root)
        if not (found := list(filter(Path.is_file, found))):
            raise PostsiftError(f"{path}: it holds none of rspamd's files")
        return found

    def _settings(self) -> list[Setting]:
        merged: list[Setting] = []
        for file in self._files():
            if file.suffix == ".lua":
                self._plan.leave(Line(file, 0, ""), "postsift runs no Lua; see [[rules]]")
                continue
            if file.suffix not in (".conf", ".inc", ".local", ".override") and file != self._path:
                continue
            settings = ucl.read(file, (), self._plan, self._included)
            if file.name.startswith("rspamd.conf"):
                new = [each for each in settings if each.keys]
            else:
                new = [each._replace(keys=_placed(file, each.keys)) for each in settings]
            # An override replaces a whole block, and local.d only what it names.
            depth = 2 if "override" in f"{file.parent.name}{file.suffix}" else None
            replaced = {each.keys[:depth] for each in new}
            merged = [each for each in merged if each.keys[:depth] not in replaced] + new
        return merged

    def _included(self, name: str, within: Path) -> Path | None:
        """The stock files include local.d and override.d, which are read in their turn."""
        path = self._located(name, within)
        is_stock = within.parent == self._root and path.parent.name in _LAYERS
        return None if is_stock and self._path != within else path

    def _located(self, name: str, within: Path) -> Path:
        """Within the folder that was named, which may be a copy of /etc/rspamd."""
        name = re.sub(r"^(?:fallback\+)?file://", "", name)
        if "://" in name:
            raise NotCarried(f"{name} is not fetched; save it as a file, and name that")
        name = _CONFIGURATION.sub(lambda _: str(self._root), name)
        name = re.sub(r"\$\{?CURDIR\}?", lambda _: str(within.parent), name)
        return within.parent / re.sub(r"\$\{?DBDIR\}?", "/var/lib/rspamd", name).replace("\0", "")

    def _thresholds(self, actions: dict[str, Setting]) -> None:
        found: dict[tuple[str, str], list[tuple[float, Line]]] = defaultdict(list)
        for name, (_, value, line) in actions.items():
            with self._plan.trying(line):
                if name not in _THRESHOLDS:
                    raise NotCarried("postsift has no such action")
                if value == "null":
                    raise NotCarried("the action is off, and the policy's own is left as it is")
                if name == "greylist" and line.file == self._root / "actions.conf" != self._path:
                    raise NotCarried("it is rspamd's stock value; greylist.points switches it on")
                found[_THRESHOLDS[name]].append((number(value), line))
        for place, given in found.items():
            (points, line), *higher = sorted(given)
            self._plan.set_points(*place, points, line)
            if place[1] == "reject":
                self._plan.note(line, "postsift will now refuse mail for its score")
            for _, other in higher:
                self._plan.leave(other, "postsift tags from one threshold, the lower")

    def _local_networks(self, setting: Setting) -> None:
        for text, line in self._map([setting]):
            with self._plan.trying(line, text):
                self._plan.trust_relay(_network(text), line)
                self._plan.note(line, "it is now a trusted relay, whose mail is still scanned")

    def _map(self, settings: list[Setting]) -> Iterator[tuple[str, Line]]:
        """Each value is a file of entries, or else holds them itself."""
        for _, value, line in settings:
            if not _MAP_FILE.match(value):
                parts = [value] if value.startswith("/") else re.split(r"[,\s]+", value)
                yield from ((each, line) for each in parts if each)
                continue
            with self._plan.trying(line):
                file = self._located(value, line.file)
                if not file.is_file():
                    raise NotCarried(f"{file} is no file that can be read")
                for count, raw in enumerate(read_text(file).split("\n"), 1):
                    if text := re.sub(r"(?:^|\s)#.*", "", raw).strip():
                        yield text, Line(file, count, text)

    def _points(self, name: str, block: Block) -> float:
        weight = self._weights.pop(_last(block, "symbol") or name, None)
        return number(weight.value if weight else _last(block, "score") or 0)

    def _multimap(self, name: str, block: Block) -> None:
        if odd := sorted(block.keys() - _OF_A_MAP):
            raise NotCarried(f"postsift has nothing like its {odd[0]}, without which it is wider")
        if not block.get("map"):
            raise NotCarried("it names no map")
        kind, chosen = _last(block, "type"), _last(block, "filter")
        if kind == "header" and _last(block, "header").lower() == "from":
            kind = "from" if chosen.startswith("email") else kind
        given, points = _last(block, "action").replace(" ", "_"), self._points(name, block)
        if given and given not in _ACTIONS:
            raise NotCarried(f"postsift has no action {given}")
        action = _ACTIONS.get(given)
        if not (action or points):
            raise NotCarried("it has neither an action nor a score")
        is_list = action in ("accept", "reject") and not _is_on(block, "regexp")
        if is_list and (kind in ("ip", "from") or (kind, action) == ("rcpt", "accept")):
            if chosen not in ("", "email", "email:addr", *_DOMAIN_FILTERS):
                raise NotCarried(f"postsift's lists have nothing like the filter {chosen}")
            for text, line in self._map(block["map"]):
                with self._plan.trying(line):
                    self._list(kind, action == "accept", _keys(text, kind, block), line)
        else:
            effect = {"action": action} if action else {"points": points}
            self._rule_of_map(name, kind, block, effect, action == "accept" or points < 0)

    def _list(self, kind: str, allows: bool, keys: list[Key], line: Line) -> None:
        for key in keys:
            if kind == "rcpt":
                self._plan.give_leeway(key, math.inf, line)
            elif allows and kind == "from":
                self._plan.allow_unproven(key, line)
            else:
                self._plan.add("allow" if allows else "block", key, line)

    def _rule_of_map(
        self, name: str, kind: str, block: Block, effect: RuleTable, is_credit: bool
    ) -> None:
        chosen, first = _last(block, "filter"), block["map"][0].line
        key = _condition_of(kind, chosen)
        patterns = []
        for text, line in self._map(block["map"]):
            with self._plan.trying(line):
                patterns.append(_pattern_of(text, key, chosen, block))
        if not 0 < len(patterns) <= _MOST_IN_A_RULE:
            raise NotCarried(f"a rule takes 1 to {_MOST_IN_A_RULE} entries, not {len(patterns)}")
        wanted = rules.pattern("|".join(f"(?:{each})" for each in patterns), "i")
        table: RuleTable = {key: wanted} if key else rules.on_header(_last(block, "header"), wanted)
        if key == "from_address":
            self._plan.note(first, "the rule looks at From, and not at the envelope sender")
            if is_credit and not self._plan.trusts_senders:
                table["authenticated"] = True
                self._plan.note(first, "the sender must now pass SPF or DKIM")
        table = {"name": rules.rule_name(_last(block, "symbol") or name), **table, **effect}
        self._plan.rules.append(PlannedRule(table, first, _last(block, "description")))

    def _regexp(self, name: str, block: Block) -> None:
        if odd := sorted(block.keys() - {"re", "score", "description", "group", "one_shot"}):
            raise NotCarried(f"postsift has nothing like its {odd[0]}")
        if not (block.get("re") and (points := self._points(name, block))):
            raise NotCarried("it has no `re`, or no score")
        parts: dict[str, RuleTable] = {}

        def named(atom: re.Match[str]) -> str:
            part = "__" + re.sub(r"\W", "_", name[:30], flags=re.ASCII) + f"_{len(parts) + 1}"
            parts[part] = _conditions(*atom.groups(""))
            return f" {part} "

        text = _ATOM.sub(named, " ".join(_last(block, "re").split("\n")))
        text = re.sub(
            r"\b(?:and|or|not)\b|&&?|\|\|?", lambda w: _WORDS[w[0].lower()], text, flags=re.I
        )
        expression = rules.Expression(text)
        if odd := sorted(set(expression.names) - parts.keys()):
            raise NotCarried(f"it calls rspamd's own {odd[0]}")
        if text.strip() in parts:
            tables = [{"name": rules.rule_name(name), **parts[text.strip()], "points": points}]
        else:
            tables = [{"name": part, **its, "points": 0.0} for part, its in parts.items()]
            tables += rules.tables_for(name, expression.cases(), points)
        line, description = block["re"][-1].line, _last(block, "description")
        self._plan.rules += [PlannedRule(table, line, description) for table in tables]


def _visible(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*"))


def _placed(file: Path, keys: Keys) -> Keys:
    """A file in local.d holds the inside of the section that it is named after."""
    section = file.name.partition(".")[0]
    if keys[:1] in (("actions",), ("multimap",), ("regexp",), ("options",)):
        return keys
    return (section, *keys)


def _last(block: Block, key: str) -> str:
    return block[key][-1].value if block.get(key) else ""


def _is_on(block: Block, key: str) -> bool:
    return _last(block, key).lower() in ("true", "yes", "on")


def _bare(text: str) -> str:
    key, *value = text.split()
    if value:
        raise NotCarried("it has a value after its key, which may change its symbol or score")
    return key.strip('"')


def _network(text: str) -> Network:
    if not isinstance(key := entry(_bare(text)), Network):
        raise NotCarried("it is no IP address or network")
    return key


def _keys(text: str, kind: str, block: Block) -> list[Key]:
    if kind == "ip":
        return [_network(text)]
    text, chosen = _bare(text), _last(block, "filter")
    if has_wildcard(text) and not _is_on(block, "glob"):
        raise NotCarried(
            "rspamd takes * and ? literally without `glob = true`, so it never matched"
        )
    is_misplaced = chosen and ("@" in text) == (chosen in _DOMAIN_FILTERS)
    if is_misplaced or text.startswith(("@", ".")) or isinstance(key := entry(text), Network):
        raise NotCarried(f"rspamd never matched this in a map of {chosen or 'addresses'}")
    if chosen == "email:domain:tld" and not has_wildcard(text):
        if organisation(key) != key or organisation(f"a.{key}") != key:
            raise NotCarried("rspamd never matched this, since it is no registered domain")
        return [key, entry(f"*.{text}")]
    return [key]


def _condition_of(kind: str, chosen: str) -> str:
    """The key of a rule that sees what the map does. Empty for a header."""
    known = {
        ("from", ""): "from_address",
        **{("from", each): "from_address" for each in ("email", "email:addr", *_DOMAIN_FILTERS)},
        ("from", "email:name"): "from_name",
        ("header", ""): "",
        ("url", ""): "link_domain",
        ("url", "tld"): "link_domain",
        ("filename", ""): "attachment_name",
        ("filename", "extension"): "attachment_name",
        ("content", "text"): "text",
        ("content", "oneline"): "text",
    }
    if kind == "ip":
        raise NotCarried("rules cannot give a client points; with accept or reject it is carried")
    if (kind, chosen) not in known:
        raise NotCarried(f"postsift's rules cannot see {kind or 'its type'} {chosen}".strip())
    return known[kind, chosen]


def _pattern_of(text: str, key: str, chosen: str, block: Block) -> str:
    if _is_on(block, "regexp"):
        if not (found := re.fullmatch(r"/(.*)/([a-zA-Z]*)", text)):
            raise NotCarried("it is not of the form /pattern/flags")
        if chosen in (*_DOMAIN_FILTERS, "tld", "extension"):
            raise NotCarried(f"postsift's rules cannot match a pattern against {chosen} alone")
        return rules.pattern(found[1], found[2])
    word = re.sub(r"([\\.+*?()|\[\]{}^$])", r"\\\1", _bare(text))
    if _is_on(block, "glob"):
        word = word.replace(r"\*", ".*").replace(r"\?", ".")
    starts = {
        "email:domain": "@",
        "email:domain:tld": "[@.]",
        "tld": r"(?:^|\.)",
        "extension": r"\.",
    }
    is_domain = key == "from_address" and not chosen and "@" not in text
    return rules.pattern(f"{'@' if is_domain else starts.get(chosen, '^')}{word}$", "i")


def _conditions(header: str, source: str, letters: str, named: str) -> RuleTable:
    flags = "".join(letter for letter in letters if letter in "imsxu")
    kind = named or "".join(letter for letter in letters if letter not in "imsxuOL")
    if header and kind in ("", "H", "header"):
        return rules.on_header(header, rules.pattern(source, flags))
    if kind in ("P", "mime", "C", "sa_body"):
        return {"text": rules.pattern(source, flags)}
    if kind in ("U", "url"):
        return {"link_domain": rules.host_pattern(source, flags)}
    raise NotCarried(f"postsift's rules cannot see what the type {kind or 'of its pattern'} does")
