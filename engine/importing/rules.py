"""Turns Perl's patterns, and expressions over rules, into the conditions of `[[rules]]`."""

import ast
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import product

from postsift.engine.importing.plan import NotCarried, RuleTable
from postsift.engine.mail.addresses import has_public_suffix
from postsift.engine.reasons import CODES
from postsift.engine.settings.values import compile_pattern

_MOST_NAMES, _MOST_CASES = 10, 16
_SPACING = re.compile(r"(\\.|\[(?:\\.|[^]\\])*\])|\s+|#.*")
_SCHEME = re.compile(r"\^?(?:\\b)?(?:https\??|http|\(\?:https\?\)):(?://|/\{2\})")
_IN_A_HOST = re.compile(r"(?:\\[.wdb-]|\[\^/\]|\[[\w.\\-]+\]|\(\?:|\{[\d,]+\}|[\w.*+?|()-])+")
_OPERATORS: dict[type, Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}


def pattern(source: str, flags: str) -> str:
    """postsift's patterns ignore letter case, unless they say otherwise."""
    if odd := set(flags) - set("imsxuo"):
        raise NotCarried(f"the pattern's flag {min(odd)} has no counterpart")
    if "\ufffd" in source or re.search(r"\\x[89a-fA-F][\da-fA-F]|\\[23][0-7]{2}", source):
        raise NotCarried("the pattern names bytes, but postsift matches letters; write it in UTF-8")
    if "x" in flags:
        source = _SPACING.sub(lambda found: found[1] or "", source)
    modes = "".join(flag for flag in "ms" if flag in flags) + "-i" * ("i" not in flags)
    result = f"(?{modes})" * bool(modes) + source.replace(r"\/", "/")
    try:
        compile_pattern(source and result)
    except ValueError as error:
        raise NotCarried(str(error) or "the pattern is empty") from None
    return result


def host_pattern(source: str, flags: str) -> str:
    """Of a pattern for whole links, if it is about their host alone."""
    source = source.replace(r"\/", "/")
    scheme = _SCHEME.match(source)
    host = source[scheme.end() :] if scheme else source
    host, ends = re.subn(r"(?:/|\((?:\?:)?(?:/\|\$|\$\|/)\))\Z", "", host)
    last_word = "".join(re.findall(r"[a-z]+", host.lower().replace(r"\b", ""))[-1:])
    ends_as_a_host = "\\." in host and last_word != "zip" and has_public_suffix(f"a.{last_word}")
    if not (_IN_A_HOST.fullmatch(host) and (scheme or ends_as_a_host)):
        raise NotCarried("the pattern may be about a link's path, and rules see only its host")
    if "|" in re.sub(r"\([^()]*\)", "", host) and (scheme or ends):
        raise NotCarried("the pattern has alternatives for the whole link")
    return pattern("^" * bool(scheme) + host + "$" * ends, flags + "i")


def on_header(name: str, wanted: str) -> RuleTable:
    if not re.fullmatch(r"[A-Za-z0-9_.-]+", name):
        raise NotCarried(f"{name} is no plain header name")
    return {"subject": wanted} if name.lower() == "subject" else {"headers": {name: wanted}}


def rule_name(name: str, ending: str = "") -> str:
    """One that the policy takes, and that is none of postsift's own codes."""
    name = "OLD_" * (name.upper() in CODES) + re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return name[: 40 - len(ending)] + ending


class Expression:
    """Names, joined by `&&`, `||`, `!`, sums and comparisons."""

    def __init__(self, text: str) -> None:
        self.names = list(dict.fromkeys(re.findall(r"\b[A-Za-z_]\w*", text, re.ASCII)))
        if len(self.names) > _MOST_NAMES:
            raise NotCarried(f"it joins {len(self.names)} tests, and {_MOST_NAMES} is the most")
        text = re.sub(r"\b[A-Za-z_]\w*", lambda name: f"_{name[0]}", text, flags=re.ASCII)
        text = re.sub(r"!(?!=)", "~", text).replace("&&", " and ").replace("||", " or ")
        try:
            self._tree = ast.parse(text.strip()[:5000], mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise NotCarried("the expression cannot be read") from None

    def cases(self) -> list[dict[str, bool]]:
        """The ways in which it holds. No two hold at once, so points are given once."""
        table = [
            bool(_value(self._tree, dict(zip(self.names, values, strict=True))))
            for values in product((True, False), repeat=len(self.names))
        ]
        found = list(_cases(self.names, table))
        if found in ([], [{}]):
            raise NotCarried(f"it {'always' if found else 'never'} holds")
        if len(found) > _MOST_CASES:
            raise NotCarried(f"it would take {len(found)} rules, and {_MOST_CASES} is the most")
        return found


def tables_for(name: str, cases: Sequence[dict[str, bool]], points: float) -> Iterator[RuleTable]:
    """A rule for each case, over the rules that it names."""
    for count, case in enumerate(cases, 1):
        table: RuleTable = {"name": rule_name(name, f"_{count}" * (count > 1))}
        if held := [rule_name(each) for each, holds in case.items() if holds]:
            table["reasons"] = held
        if unless := [{"reasons": [rule_name(n)]} for n, holds in case.items() if not holds]:
            table["unless"] = unless
        yield table | {"points": points}


def _cases(names: Sequence[str], table: list[bool]) -> Iterator[dict[str, bool]]:
    if all(table):
        yield {}
    elif any(table):
        halves = {True: table[: len(table) // 2], False: table[len(table) // 2 :]}
        if halves[True] == halves[False]:
            yield from _cases(names[1:], halves[True])
            return
        for value, half in halves.items():
            yield from ({names[0]: value, **rest} for rest in _cases(names[1:], half))


def _value(node: ast.expr, values: dict[str, bool]) -> float:
    match node:
        case ast.Name(name) if name[1:] in values:
            return values[name[1:]]
        case ast.Constant(int() | float() as constant):
            return constant
        case ast.UnaryOp(ast.Invert(), operand):
            return not _value(operand, values)
        case ast.BoolOp(kind, operands):
            join = all if isinstance(kind, ast.And) else any
            return join([_value(each, values) for each in operands])
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_value(left, values), _value(right, values))
        case ast.Compare(left, [test], [right]) if type(test) in _OPERATORS:
            return _OPERATORS[type(test)](_value(left, values), _value(right, values))
    raise NotCarried("the expression uses more than and, or, not, sums and comparisons")
