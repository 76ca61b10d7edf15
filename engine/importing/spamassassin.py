"""Reads SpamAssassin's .cf files, by Mail::SpamAssassin::Conf."""

import ipaddress
import math
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from postsift.engine.errors import PostsiftError
from postsift.engine.files import read_text
from postsift.engine.importing import rules
from postsift.engine.importing.plan import (
    Line,
    NotCarried,
    Plan,
    PlannedRule,
    RuleTable,
    entry,
    number,
)
from postsift.engine.origin.lists import Key
from postsift.engine.policy.reach import overreach

IpNetwork = ipaddress.IPv4Network | ipaddress.IPv6Network

_SENDER_LISTS = re.compile(r"(un)?(welcomelist_(?:from(?:_rcvd|_spf|_dkim)?|auth)|blocklist_from)")
# The points that SpamAssassin takes off for these recipients.
_LEEWAY = {"welcomelist_to": 6, "more_spam_to": 20, "all_spam_to": math.inf, "blocklist_to": -10}
_RULE_KINDS = "header body uri meta rawbody full mimeheader uri_detail urirhssub askdns".split()
# Those that a stock installation loads, of the ones that guard settings which can be carried.
_USUAL_PLUGINS = "SPF DKIM WLBLEval HeaderEval BodyEval URIEval MIMEHeader Check".split()
_PSEUDO_HEADERS = re.compile(r"ALL(?:-\w+)?|ToCc|EnvelopeFrom|MESSAGEID|X-Spam-Relays-\w+")
_BRACKETS = dict(zip("({[<", ")}]>", strict=True))
_WHY = {
    "bayes|use_bayes|auto_learn": "postsift has its own model; teach it with `postsift learn`",
    "def_": "it only takes some points off, and an allow entry would be wider",
    "loadplugin|tryplugin": "postsift has no plugins",
    "msa_networks": "list these in origin.skip_networks if their mail is not to be scanned",
}
_MOST_DEPTH = 20


def read(path: Path, plan: Plan) -> None:
    files = [*sorted(path.glob("*.pre")), *sorted(path.glob("*.cf"))] if path.is_dir() else [path]
    if not files:
        raise PostsiftError(f"{path}: it holds no .cf file")
    reader = _Reader(plan)
    for file in files:
        reader.read(file, ())
    reader.finish()


class _Reader:
    """Later lines change earlier ones, so all is gathered before anything is planned."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._plugins = set(_USUAL_PLUGINS)
        # By list, pattern, and the relay or signer.
        self._senders: dict[tuple[str, str, str], Line] = {}
        self._networks: dict[str, list[tuple[str, Line]]] = {"trusted": [], "internal": []}
        self._rules: dict[str, tuple[str, str, Line]] = {}
        self._scores: dict[str, tuple[float, Line]] = {}
        self._descriptions: dict[str, tuple[str, Line]] = {}
        self._tables: dict[str, list[RuleTable]] = {}
        self._planned: set[str] = set()

    def read(self, file: Path, within: tuple[Path, ...]) -> None:
        # For each open `if`: whether it holds, or None if only SpamAssassin can tell.
        conditions: list[bool | None] = []
        for count, raw in enumerate(read_text(file).split("\n"), 1):
            if not (text := re.sub(r"(?<!\\)#.*", "", raw).replace(r"\#", "#").strip()):
                continue
            line, (word, value) = Line(file, count, text), _first_word(text)
            word = word.lower().replace("-", "_")
            if word in ("if", "ifplugin"):
                conditions.append(self._holds(word, value))
            elif word == "else" and conditions:
                conditions[-1] = None if conditions[-1] is None else not conditions[-1]
            elif word == "endif" and conditions:
                conditions.pop()
            elif False in conditions:
                self._plan.leave(line, "it stands under a condition that does not hold")
            elif None in conditions:
                self._plan.leave(line, "only SpamAssassin can tell whether its condition holds")
            else:
                with self._plan.trying(line):
                    self._take(word, value, line, (*within, file.resolve()))

    def finish(self) -> None:
        for (kind, pattern, extra), line in self._senders.items():
            with self._plan.trying(line, pattern):
                self._plan_sender(kind, pattern, extra, line)
        for given in self._networks.values():
            self._plan_networks(given)
        for name, (_, _, line) in self._rules.items():
            with self._plan.trying(line):
                self._tables_of(name, ())
                if self._points(name):
                    self._plan_rule(name)
        left = {remark.line for remark in self._plan.left}
        for name, (_, _, line) in self._rules.items():
            if name not in self._planned and line not in left:
                self._plan.leave(line, "it gives no points, and no rule that was carried uses it")
        for name, (_, line) in (*self._scores.items(), *self._descriptions.items()):
            if name not in self._planned:
                is_own = name in self._rules
                self._plan.leave(line, "its rule was not carried" if is_own else _unknown(name))

    def _holds(self, word: str, value: str) -> bool | None:
        plugin = re.fullmatch(r"(!?)\s*plugin\s*\((\S+)\)", value)
        if word == "ifplugin" or plugin:
            name = (plugin[2] if plugin else value).rpartition("::")[2]
            return not (plugin and plugin[1]) if name in self._plugins else None
        if re.fullmatch(r"\(?\s*version\s*>=?\s*3\.00[0-4]\d*\s*\)?", value):
            return True
        return {"0": False, "1": True}.get(value.strip("() "))

    def _take(self, word: str, value: str, line: Line, within: tuple[Path, ...]) -> None:
        word = word.replace("whitelist", "welcomelist").replace("blacklist", "blocklist")
        name, rest = _first_word(value)
        if word in ("clear_trusted_networks", "clear_internal_networks"):
            self._networks[word.split("_")[1]].clear()
        elif not value and (_SENDER_LISTS.fullmatch(word) or word in (*_LEEWAY, *_RULE_KINDS)):
            raise NotCarried("it has no value")
        elif listing := _SENDER_LISTS.fullmatch(word):
            self._list(listing[2], value.lower(), line, removes=bool(listing[1]))
        elif word in _LEEWAY:
            for pattern in value.split():
                with self._plan.trying(line, pattern):
                    for key in _entries(pattern):
                        self._plan.give_leeway(key, _LEEWAY[word], line)
        elif word in ("required_score", "required_hits"):
            self._plan.set_points("actions", "tag", value, line)
        elif word in ("trusted_networks", "internal_networks") and value:
            self._networks[word.partition("_")[0]] += [(each, line) for each in value.split()]
        elif word == "rewrite_header" and name.lower() == "subject":
            if re.search(r"_[A-Z]+(?:\(.*\))?_", rest):
                raise NotCarried("actions.subject_prefix takes no tags such as _SCORE_")
            self._plan.settings["actions", "subject_prefix"] = rest, line
        elif word in _RULE_KINDS:
            if name in self._rules:
                self._plan.leave(self._rules[name][2], f"{line} defines it again")
            self._rules[name] = word, rest, line
        elif word == "score":
            # Of four scores, the last is for Bayes and network tests together.
            score = (rest.split() or [""])[-1]
            base = self._scores.get(name, (1.0,))[0] if score.endswith(")") else 0
            self._scores[name] = base + number(score.strip("()")), line
        elif word == "describe":
            self._descriptions[name] = rest, line
        elif word == "include":
            self._include(line.file.parent / value, within)
        else:
            if word == "loadplugin":
                self._plugins.add(name.rpartition("::")[2])
            known = (why for start, why in _WHY.items() if re.match(start, word))
            raise NotCarried(next(known, "postsift has no such setting"))

    def _include(self, file: Path, within: tuple[Path, ...]) -> None:
        try:
            if "\0" in str(file) or not file.is_file():
                raise NotCarried(f"{file} is no file that can be read")
            if file.resolve() in within or len(within) > _MOST_DEPTH:
                raise NotCarried("the file includes itself")
            self.read(file, within)
        except (PostsiftError, OSError) as error:
            raise NotCarried(str(error)) from None

    def _list(self, kind: str, value: str, line: Line, removes: bool) -> None:
        patterns, extra = value.split(), ""
        if kind.endswith(("_rcvd", "_dkim")):
            patterns, extra = patterns[:1], " ".join(patterns[1:])
        for pattern in patterns:
            if not removes:
                self._senders.setdefault((kind, pattern, extra), line)
                continue
            if not (same := [key for key in self._senders if key[:2] == (kind, pattern)]):
                self._plan.leave(line, f"{pattern}: no earlier line lists it")
            for key in same:
                del self._senders[key]

    def _plan_sender(self, kind: str, pattern: str, extra: str, line: Line) -> None:
        plan, keys = self._plan, _entries(pattern)
        domain = pattern.rpartition("@")[2].removeprefix("*.")
        if kind.endswith("_dkim") and extra and not f".{domain}".endswith(f".{extra.lstrip('*.')}"):
            raise NotCarried(
                f"it counts on a signature by {extra}, and `allow` on the sender's own"
            )
        if kind.endswith("_rcvd"):
            if not extra:
                raise NotCarried("it names no relay, so SpamAssassin ignores it")
            if any(overreach("allow", key, set()) for key in keys):
                raise NotCarried(f"without its relay {extra} it would let strangers in")
        for key in keys:
            if kind == "blocklist_from":
                plan.add("block", key, line)
            elif kind == "welcomelist_from":
                plan.allow_unproven(key, line)
            else:
                plan.add("allow", key, line)
        if kind.endswith("_rcvd"):
            plan.note(
                line, "WIDER: the relay is not checked. Any mail that SPF or DKIM proves counts"
            )
        elif kind.endswith(("_spf", "_dkim")):
            plan.note(line, "WIDER: either of SPF and DKIM now proves the sender")

    def _plan_networks(self, given: list[tuple[str, Line]]) -> None:
        read: list[tuple[bool, IpNetwork, Line]] = []
        for text, line in given:
            with self._plan.trying(line, text):
                read += [(text[0] == "!", each, line) for each in _networks(text.lstrip("!"))]
        holes = [network for is_excluded, network, _ in read if is_excluded]
        for is_excluded, network, line in read:
            for part in () if is_excluded else _without(network, holes):
                with self._plan.trying(line, str(part)):
                    self._plan.trust_relay(entry(str(part)), line)

    def _points(self, name: str) -> float:
        usual = 0.01 if name.startswith("T_") else 1.0
        return 0.0 if name.startswith("__") else self._scores.get(name, (usual,))[0]

    def _tables_of(self, name: str, within: tuple[str, ...]) -> list[RuleTable]:
        if name in self._tables:
            return self._tables[name]
        kind, text, _ = self._rules[name]
        if kind != "meta":
            conditions = _conditions(kind, text)
            tables = [{"name": rules.rule_name(name), **conditions, "points": self._points(name)}]
        else:
            expression = rules.Expression(text)
            for part in expression.names:
                self._require_part(part, (*within, name))
            tables = list(rules.tables_for(name, expression.cases(), self._points(name)))
        return self._tables.setdefault(name, tables)

    def _require_part(self, name: str, within: tuple[str, ...]) -> None:
        if name not in self._rules:
            raise NotCarried(_unknown(name))
        if name in within or len(within) > _MOST_DEPTH:
            raise NotCarried(f"{name} depends on itself")
        if self._scores.get(name, (1,))[0] == 0:
            raise NotCarried(f"it uses {name}, which a score of 0 switches off")
        try:
            is_one_rule = len(self._tables_of(name, within)) == 1
        except NotCarried:
            raise NotCarried(f"it uses {name}, which was not carried") from None
        if not is_one_rule:
            raise NotCarried(f"it uses {name}, which takes several rules; write that out in it")

    def _plan_rule(self, name: str) -> None:
        """After those that it names."""
        if name in self._planned:
            return
        self._planned.add(name)
        kind, text, line = self._rules[name]
        for part in rules.Expression(text).names if kind == "meta" else ():
            self._plan_rule(part)
        description = self._descriptions.get(name, ("",))[0]
        self._plan.rules += [PlannedRule(table, line, description) for table in self._tables[name]]
        if kind == "body":
            self._plan.note(line, "the pattern is matched against the text, without the subject")
        elif kind == "uri":
            self._plan.note(line, "the pattern is matched against each link's host alone")


def _unknown(name: str) -> str:
    return f"{name} is not defined here, and postsift has none of SpamAssassin's own rules"


def _first_word(text: str) -> tuple[str, str]:
    first, rest, *_ = [*text.split(None, 1), "", ""]
    return first, rest


def _entries(pattern: str) -> list[Key]:
    """SpamAssassin matches the whole address, so without an @ any star may stand for one."""
    if pattern.startswith(("@", "<")) or not ("@" in pattern or "*" in pattern):
        raise NotCarried("SpamAssassin matches no address with this; a domain is *@example.org")
    if not any(map(str.isalnum, pattern)):
        raise NotCarried("it covers every sender")
    if "@" in pattern:
        return [entry(pattern)]
    stars = [at for at, letter in enumerate(pattern) if letter == "*"]
    return [entry(f"{pattern[:at]}*@*{pattern[at + 1 :]}") for at in stars]


def _networks(text: str) -> list[IpNetwork]:
    address, slash, length = text.replace("[", "").replace("]", "").partition("/")
    try:
        if "-" in address:
            first, last = map(ipaddress.ip_address, address.split("-"))
            return list(islice(ipaddress.summarize_address_range(first, last), 256))
        if ":" not in address and (slash or address.endswith(".")):  # 192.168. and 192.168/16
            octets = address.rstrip(".").split(".")
            address, length = ".".join([*octets, *"000"][:4]), length or str(8 * len(octets))
        return [ipaddress.ip_network(address + f"/{length}" * bool(length), strict=False)]
    except (ValueError, TypeError):
        raise NotCarried("it is no IP address, network or range") from None


def _without(network: IpNetwork, holes: list[IpNetwork]) -> Iterator[IpNetwork]:
    """The narrower entry holds, so only the exclusions within a network count."""
    inside = [
        hole
        for hole in holes
        if hole.network_address in network and hole.prefixlen >= network.prefixlen
    ]
    if not inside:
        yield network
    elif network not in inside:
        for half in network.subnets():
            yield from _without(half, inside)


def _conditions(kind: str, text: str) -> RuleTable:
    if text.startswith("eval:"):
        raise NotCarried("it calls SpamAssassin's own code")
    if kind == "body":
        return {"text": rules.pattern(*_delimited(text))}
    if kind == "uri":
        return {"link_domain": rules.host_pattern(*_delimited(text))}
    if kind != "header":
        raise NotCarried(f"postsift's rules have nothing like {kind}")
    if text.startswith("exists:"):
        return {"headers": {text.removeprefix("exists:").strip(): "^"}}
    if not (test := re.fullmatch(r"(\S+?)\s*([=!])~\s*(.*)", text)):
        raise NotCarried("a header rule is NAME =~ /pattern/")
    if "[if-unset:" in test[3]:
        raise NotCarried("postsift's rules have no if-unset")
    header, wanted = test[1].rstrip(":"), rules.pattern(*_delimited(test[3]))
    if key := {"from:addr": "from_address", "from:name": "from_name"}.get(header.lower()):
        found: RuleTable = {key: wanted}
    elif _PSEUDO_HEADERS.fullmatch(header) or ":" in header:
        raise NotCarried(f"postsift's rules see whole, decoded headers, and nothing like {header}")
    else:
        found = rules.on_header(header, wanted)
    return found if test[2] == "=" else {"unless": found}


def _delimited(text: str) -> tuple[str, str]:
    """The pattern and the flags of /.../i, or of m{...}i and its like."""
    found = re.fullmatch(r"(?:m|(?=/))([^\w\s])(.*)([^\w\s])([a-z]*)", text)
    if not found or _BRACKETS.get(found[1], found[1]) != found[3]:
        raise NotCarried("the pattern is not of the form /.../flags")
    return found[2], found[4]
