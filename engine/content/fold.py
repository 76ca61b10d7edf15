"""Folds text to one plain form, so that a disguised word is the same feature as the word."""

import re
import unicodedata
from functools import cache
from importlib.resources import files
from string import ascii_letters

import msgspec

_NOT_ASCII = re.compile(r"[^\0-\x7f]+")
_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL", "THAI", "LAO", "KHMER", "MYANMAR")
_LATIN_VARIANT = re.compile(
    r"(?:SMALL CAPITAL|NEGATIVE (?:SQUARED|CIRCLED) LATIN CAPITAL LETTER|SYMBOL LETTER) ([A-Z])$"
)
_LOOK_ALIKE_SCRIPTS = ("LATIN", "CYRILLIC", "GREEK", "ARMENIAN", "CHEROKEE", "COPTIC", "LISU")
# Letters that pass for Latin ones. Greek ones that science uses as signs are not among them.
_TWINS = (
    "\u0391\u0392\u0395-\u0397\u0399\u039a\u039c\u039d\u039f\u03a1\u03a4\u03a5\u03a7\u03bf"
    "\u0405\u0406\u0408\u0410\u0412\u0415\u041a\u041c-\u041e\u0420-\u0423\u0425\u0430\u0435"
    "\u043e\u0440\u0441\u0443\u0445\u0455\u0456\u0458\u04bb\u04cf\u0500-\u058f\u13a0-\u13ff"
)
_FOREIGN = "\u0391-\u03c9\u0400-\u058f\u13a0-\u13ff"
_ANY_FOREIGN = re.compile(f"[{_FOREIGN}]")
# Any foreign letter amid small Latin ones, or a twin inside a Latin word or at its start.
_MIXED_SCRIPT = re.compile(
    f"[{_FOREIGN}](?:(?<=[a-z].)[{_FOREIGN}]{{0,2}}[a-z]{{2}}|(?<=[A-Za-z][a-z].)[a-z]"
    f"|(?<=[A-Za-z][{_TWINS}])[{_TWINS}]{{0,5}}[A-Za-z]"
    f"|(?<=[{_TWINS}])(?<![{_FOREIGN}].)[{_TWINS}]{{0,5}}[A-Za-z]{{3}})"
)
# Among words of that script, this is a Latin name with a native ending.
_TWIN_ENDING = re.compile(f"[{_TWINS}](?<=[A-Za-z]{{2}}.)")
_NATIVE_WORD = re.compile(f"[{_FOREIGN}](?<![{_TWINS}])(?:[{_FOREIGN}]|(?<=[{_FOREIGN}].))")
_STYLED = re.compile("[\u1d00-\u1d22\u24b6-\u24e9\U0001d400-\U0001d7ff\U0001f130-\U0001f169]")
_REMEMBERED = 70_000


class _Folding(dict[int, str]):
    def __missing__(self, code: int) -> str:
        folded = _fold_character(chr(code))
        if len(self) < _REMEMBERED:
            self[code] = folded
        return folded


_FOLDING = _Folding()


def fold(text: str) -> str:
    """No accents or styles, look-alikes as Latin, and spaces between the letters of CJK or Thai."""
    if text.isascii():
        return text
    return _NOT_ASCII.sub(lambda run: run[0].translate(_FOLDING), text)


def letter_disguises(text: str) -> list[str]:
    if text.isascii():
        return []
    found = {"mixed-script": _mixes_scripts(text), "styled-letters": _STYLED.search(text)}
    return [name for name, is_found in found.items() if is_found]


def _mixes_scripts(text: str) -> bool:
    if not _ANY_FOREIGN.search(text):
        return False
    if _MIXED_SCRIPT.search(text):
        return True
    return bool(_TWIN_ENDING.search(text) and not _NATIVE_WORD.search(text))


def _fold_character(character: str) -> str:
    category = unicodedata.category(character)
    name = unicodedata.name(character, "")
    if category in ("Cf", "Cs") or name.startswith(("COMBINING", "VARIATION")):
        return ""
    if category[0] in "LM" and name.removeprefix("HALFWIDTH ").startswith(_UNSPACED_SCRIPTS):
        return f" {unicodedata.normalize('NFKC', character)} "
    if variant := _LATIN_VARIANT.search(name):
        return variant[1].lower()
    plain = unicodedata.normalize("NFKD", character)
    if plain != character and len(plain) <= 4:
        return "".join(c if c.isascii() else _fold_character(c) for c in plain)
    if category[0] in "LMN":
        twins = _latin_twins() if name.startswith(_LOOK_ALIKE_SCRIPTS) else {}
        return twins.get(character) or twins.get(character.lower()) or character.lower()
    if character in "‘’ʼ":
        return "'"
    return " " if category[0] in "ZC" else f" {character} "


@cache
def _latin_twins() -> dict[str, str]:
    # Only the Latin letters' entries are decoded: the whole table would take ten times the memory.
    data = files("confusable_homoglyphs").joinpath("confusables.json").read_bytes()
    confusables = msgspec.json.decode(data, type=dict[str, msgspec.Raw])
    twins = {}
    for letter in ascii_letters:
        for twin in msgspec.json.decode(confusables[letter]) if letter in confusables else ():
            # Unicode files the capital I of other scripts under the small letter l.
            twins[twin["c"]] = "I" if letter == "l" and twin["c"].isupper() else letter
    return twins
