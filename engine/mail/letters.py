"""Puts letters as they appear: without invisible ones, and in the order in which they are shown."""

import re

from postsift.engine.mail.limits import TEXT_CHARS
from postsift.engine.mail.rendering import tidy

RIGHT_TO_LEFT, LEFT_TO_RIGHT, END_OF_OVERRIDE = "\u202e", "\u202d", "\u202c"

_ZERO_WIDTH = (
    "\u00ad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180e\u200b-\u200f\u202a-\u202e"
    "\u2060-\u206f\u3164\ufe00-\ufe0e\ufeff\uffa0\U000e0000-\U000e01ef"
)
# Joiners are part of the spelling in Arabic and Indic scripts and in emoji.
_UNSEEN = re.compile(
    f"[{_ZERO_WIDTH}](?<![\u0600-\u0dff\u2600-\u27bf\ufe0f\U0001f300-\U0001faff][\u200c\u200d])"
)
_INSIDE_A_WORD = re.compile(f"[{_ZERO_WIDTH}](?<=[A-Za-z][^\u00ad])[{_ZERO_WIDTH}]{{0,8}}[a-z]")
_DIRECTION = re.compile("([\u202a-\u202e\n])")
_RIGHT_TO_LEFT_SCRIPT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
_LEVELS = 16
_MARKS = 20_000


def as_shown(text: str) -> tuple[str, int]:
    """The text, and the number of words that zero-width characters cut in two.

    Of a long text the start and the end are kept, after blank padding is taken out.
    """
    split_words = 0
    if not text.isascii():
        if RIGHT_TO_LEFT in text:
            text = _in_shown_order(text)
        cleaned, removed = _UNSEEN.subn("", text)
        split_words = len(_INSIDE_A_WORD.findall(text, 0, TEXT_CHARS)) if removed else 0
        text = cleaned
    if len(text) > TEXT_CHARS and len(text := tidy(text)) > TEXT_CHARS:
        text = text[: TEXT_CHARS * 3 // 4] + "\n" + text[1 - TEXT_CHARS // 4 :]
    return text, split_words


def _in_shown_order(text: str) -> str:
    # Each open override or embedding: whether it reverses, and the runs inside it.
    levels: list[tuple[bool, list[str]]] = [(False, [])]

    def close() -> None:
        reverses, runs = levels.pop()
        levels[-1][1].append("".join(reversed(runs) if reverses else runs))

    for index, piece in enumerate(_DIRECTION.split(text, _MARKS)):
        if index % 2 == 0:
            # Hebrew and Arabic are read from the right in any case.
            reverses = levels[-1][0] and not _RIGHT_TO_LEFT_SCRIPT.search(piece)
            levels[-1][1].append(piece[::-1] if reverses else piece)
        elif piece == "\n":
            while len(levels) > 1:
                close()
            levels[0][1].append(piece)
        elif piece != END_OF_OVERRIDE:
            levels += [(piece == RIGHT_TO_LEFT, [])] if len(levels) < _LEVELS else []
        elif len(levels) > 1:
            close()
    while len(levels) > 1:
        close()
    return "".join(levels[0][1])
