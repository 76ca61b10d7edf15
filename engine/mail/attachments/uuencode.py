"""Finds uuencoded files in a text. Mail clients show them as attachments."""

import re

_BLOCK = re.compile(
    r"begin (?<![^\n]begin )[0-7]{3,4} +(\S[^\r\n]{0,999})\r?\n"
    r"((?>M[ -`]{50,62}\r?\n)*+(?:[ -`]{0,63}\r?\n){0,3})(end\b|\Z|(?<=[ -`]{50}\n))?"
)
_MOST_BLOCKS = 1000


def cut_out(text: str) -> tuple[str, list[tuple[str, bytes]]]:
    """The text without the files, and the name and whole block of each."""
    if "begin " not in text:
        return text, []
    blocks: list[tuple[str, bytes]] = []

    def cut(block: re.Match[str]) -> str:
        if block[3] is None or not block[2].strip():
            return block[0]  # only words about uuencode
        blocks.append((block[1].strip(), block[0].encode(errors="replace")))
        return ""

    rest = _BLOCK.sub(cut, text, _MOST_BLOCKS)
    return rest.strip() if blocks else text, blocks
