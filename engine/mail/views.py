"""The other texts that a client might show in place of the main one, where they differ from it."""

import re
from functools import cached_property

from postsift.engine.mail.body import BodyReader
from postsift.engine.mail.budget import Budget
from postsift.engine.mail.letters import as_shown
from postsift.engine.mail.limits import OTHER_VIEWS, TEXT_BYTES
from postsift.engine.mail.links import Link
from postsift.engine.mail.parts import Part
from postsift.engine.mail.rendering import Rendering, tidy

_WORD = re.compile(r"[^\W\d_]{4,8}")
# Addresses, and the style rules that careless mailers leave in a plain part.
_NOT_PROSE = re.compile(r"[:@{](?:(?<=:)//\S++|(?<=@)\S++|(?<={)\s*+[a-z-]++ ?:[^{}]{1,400}+})")
_SAMPLE = 24
_STRETCHES = 6
_STRETCH_CHARS = 200
NEW_WORDS = 8
# A line of preview text, or a note that points to an attachment.
_SHORT_NOTE = 200
# So many addresses can drown the words around them.
_LINK_FLOOD = 50
_ADDRESS = re.compile(r"(?:https?://|www\.)\S*", re.IGNORECASE)


class Views:
    def __init__(
        self, shown: Rendering, reader: BodyReader, rivals: list[list[Part]], budget: Budget
    ) -> None:
        self._shown = shown
        self._reader = reader
        # What clients show that take a damaged message in another way.
        self._rivals: list[Rendering] = []
        for parts in rivals:
            rival = BodyReader(parts, budget, TEXT_BYTES // 8)
            self._rivals.append(rival.read())
            known = {other.text for other in (shown, *reader.unchosen)}
            self._rivals += _longest([o for o in rival.unchosen if o.text not in known])[:2]

    @cached_property
    def _aside(self) -> Rendering:
        return self._reader.read_aside()

    def links(self) -> list[Link]:
        """Those that are shown, and from other views those that lead somewhere else."""
        hosts = {"", *[link.host for link in self._shown.links]}
        aside = [self._aside] if len(self._shown.text) < _SHORT_NOTE else []
        views = self._reader.unchosen + self._rivals + aside
        others = (link for other in views for link in other.links)
        more = {link.host: link for link in others if link.host not in hosts}
        return self._shown.links + list(more.values())

    def unshown(self, text: str) -> list[str]:
        """The alternatives that say something else than the one that was chosen."""
        others = _longest(self._reader.unchosen)[: 4 * OTHER_VIEWS]
        return _differing([other.text for other in others], text)

    def others(self, text: str, hidden: str, unshown: list[str]) -> tuple[str, ...]:
        shown = self._shown
        views = [as_shown(other.text)[0] for other in self._rivals if other.text != shown.text]
        views += _differing([v for v in (hidden, shown.for_outlook) if len(v) > _SHORT_NOTE], text)
        if shown.certain:
            views.append(as_shown(shown.certain)[0])
        if len(shown.links) >= _LINK_FLOOD and len(prose := _ADDRESS.sub("", text)) < len(text) / 4:
            views.append(tidy(prose))
        if len(text) < _SHORT_NOTE:
            views += _differing([self._aside.text], text)
        return tuple(dict.fromkeys(filter(None, views + unshown)))[:OTHER_VIEWS]


def new_words(other: str, text: str) -> tuple[int, float]:
    """Of a sample of the words of `other`: how many `text` lacks, and which share that is."""
    other = _NOT_PROSE.sub("", other).replace("https", "")
    if len(other) > _STRETCHES * _STRETCH_CHARS:
        step = (len(other) - _STRETCH_CHARS) // (_STRETCHES - 1)
        other = " ".join([other[at : at + _STRETCH_CHARS] for at in range(0, len(other), step)])
    words = list(dict.fromkeys(_WORD.findall(other.lower())))
    if len(words) > _SAMPLE:
        words = [words[index * len(words) // _SAMPLE] for index in range(_SAMPLE)]
    text = text.lower()
    new = sum([word not in text for word in words])
    return new, new / max(len(words), 1)


def _differing(others: list[str], text: str) -> list[str]:
    views = [as_shown(other)[0] for other in others if len(other) >= 4 * NEW_WORDS]
    counted = ((view, *new_words(view, text)) for view in views)
    return [view for view, count, share in counted if count >= NEW_WORDS and share >= 0.5]


def _longest(others: list[Rendering]) -> list[Rendering]:
    return sorted(others, key=lambda other: -len(other.text))
