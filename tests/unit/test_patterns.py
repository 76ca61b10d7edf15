"""Debian 12's Python 3.11.2 loses its place when a possessive repeat of a group fails part-way.

An atomic group puts it back, so such a repeat is written `(?>...)*+` and never `(?:...)*+`.
"""

import importlib
import re
from re import _constants as codes
from re import _parser as parser

import pytest

from postsift.engine.mail import parameters
from tests.rigs.common import ROOT

SAFE = (codes.ATOMIC_GROUP, codes.IN, codes.LITERAL, codes.NOT_LITERAL, codes.ANY)


def is_safe(tree):
    if isinstance(tree, tuple) and tree and tree[0] is codes.POSSESSIVE_REPEAT:
        repeated = tree[1][2]
        if len(repeated) != 1 or repeated[0][0] not in SAFE:
            return False
    return not isinstance(tree, tuple | list | parser.SubPattern) or all(map(is_safe, tree))


def patterns():
    yield parameters._pattern(b"name")
    for path in (p for top in ("engine", "milter", "postsift") for p in (ROOT / top).rglob("*.py")):
        if "re.compile" in path.read_text():
            name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removeprefix("postsift.")
            values = vars(importlib.import_module(f"postsift.{name}")).values()
            yield from (value for value in values if isinstance(value, re.Pattern))


@pytest.mark.parametrize(("pattern", "safe"), [("(?:ab?c)*+", False), ("a|(?>ab?c)*+b++", True)])
def test_the_faulty_form_is_recognised(pattern, safe):
    assert is_safe(parser.parse(pattern)) is safe


def test_no_pattern_has_the_faulty_form():
    found = set(patterns())
    assert len(found) > 100
    assert [p.pattern for p in found if not is_safe(parser.parse(p.pattern, p.flags))] == []
