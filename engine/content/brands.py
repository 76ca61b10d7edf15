"""Finds the names of much-imitated brands in a sender's name or domain."""

import re
from functools import cache
from itertools import pairwise

from postsift.engine.content.fold import fold
from postsift.engine.lists import domains

_WORD = re.compile(r"[a-z0-9]+")
# A capital I and a small l look alike, and so do a zero and an O.
_TWINS = str.maketrans("l10", "iio")
# What stands beside a brand, and not beside a person who shares its name.
_SERVICE_WORDS = frozenset(
    "account accounts alert alerts app bank billing card care center centre com customer delivery "
    "department express help id inc info kundenservice live mail member membership my notice "
    "notification notifications official online pay premium prime renewal reward rewards secure "
    "security service services store support team the update wallet".split()
)


def brands_in(text: str) -> list[str]:
    """Each as brands.txt spells it: in lower case, and without spaces."""
    words = _WORD.findall(fold(text).lower().replace("'", ""))
    rest = "".join(word for word in words if word not in _SERVICE_WORDS)
    pairs = [first + second for first, second in pairwise(words)]
    triples = [pair + third for pair, third in zip(pairs, words[2:], strict=False)]
    distinct, everyday = _spellings("brands"), _spellings("everyday-brands")
    names = " ".join((*words, *pairs, *triples, rest)).translate(_TWINS).split()
    found = [distinct[name] for name in names if name in distinct]
    if brand := everyday.get(rest.translate(_TWINS)):
        found.append(brand)
    return found


@cache
def _spellings(name: str) -> dict[str, str]:
    return {brand.translate(_TWINS): brand for brand in domains(name)}
