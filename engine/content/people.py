"""People's names, as keys that do not depend on order, spelling, titles or middle initials."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from postsift.engine.content.likeness import (
    plain,
    shape,
    with_a_letter_dropped,
    with_two_letters_swapped,
)

_TITLES = frozenset(
    """mr mrs ms miss mx dr prof professor sir dame rev hon herr frau mme mlle sr sra jr ii iii phd
    md mba cpa esq dipl ing ceo cfo coo cto cio vp president director chairman chair
    founder""".split()
)
# Mailboxes that shops and newsletter services send from.
BULK_ROLES = frozenset(
    """info hello contact kontakt news newsletter marketing shop store order orders sales booking
    bookings events noreply reply donotreply notification notifications website web webshop www
    wordpress forms support service receipts updates offers""".split()
)
_ROLES = BULK_ROLES | frozenset(
    """account accounts accounting admin administrator alert alerts billing buchhaltung care center
    centre customer customers daemon delivery department desk finance gmbh group help helpdesk hr
    human inc invoice invoices jobs llc ltd mail mailer monitoring office payable payroll postmaster
    press reception report reports root scanner security server services system team test user
    via webmaster""".split()
)
_WORD = re.compile(r"[^\W_]+")
_SPACED = re.compile(r"(?<=[^\0-\x7f])  (?=[^\0-\x7f])")
_RESPELT = re.compile(r"(?<=[aou])e|([^il])(?=\1)")
# What follows is a company, a service or a remark.
_AFTER_THE_NAME = re.compile(r"(?<=\S)\s*(?:[(\[|/@<]| [-\u2013\u2014] | via )", re.IGNORECASE)
_CHARS, _MOST_WORDS, _LONG_SURNAME = 200, 4, 6


def words_of(name: str) -> list[str]:
    """The plain words and initials. Unspaced scripts keep the words that the writer made."""
    text = plain(" ".join(name.split())[:_CHARS])
    if not text.isascii():
        text = _SPACED.sub("", text)
    words = (word.strip("23456789") for word in _WORD.findall(text))
    return [word for word in words if word and word not in _TITLES and not word.isdigit()]


@lru_cache(maxsize=1024)
def whole_name(name: str) -> str:
    """The key of the name up to any remark. Empty unless that looks like a person's."""
    words = _without_initials(words_of(_AFTER_THE_NAME.split(name[:_CHARS], 1)[0]))
    is_enough = len(words) > 1 or (words and not words[0].isascii() and len(words[0]) < 5)
    if not is_enough or len(words) > _MOST_WORDS or not _ROLES.isdisjoint(words):
        return ""
    return _key(map(_spelling, words))


def is_role(mailbox: str, roles: frozenset[str] = _ROLES) -> bool:
    words = words_of(mailbox)
    return "".join(words) in roles or not roles.isdisjoint(words)


def is_named_after(mailbox: str, name: str) -> bool:
    words = words_of(name)
    initials = "".join(word[0] for word in words)
    return mailbox == initials or any(word in mailbox for word in _without_initials(words))


def keys_of_person(name: str) -> set[str]:
    """What `keys_in` gives for a display name that could be taken for this person's."""
    keys: set[str] = set()
    # Capitals and small letters of other scripts look like different Latin ones.
    for form in {name, name.upper(), name.title(), name.lower()}:
        written = words_of(form)
        if len(words := _without_initials(written)) < 2:
            keys.add("=" + _spelling("".join(written)))
            continue
        first, *_, last = spelt = [_spelling(word) for word in words]
        keys |= {_key(spelt), _key([first, last])}
        keys |= {"=" + _spelling("".join(each)) for each in (written, words, words[::-1])}
        if len(words) == 2:
            keys.add("+" + _key(spelt))
        if len(surname := words[-1]) >= _LONG_SURNAME:
            # Without its last letter it is often another name: Roberts and Robert.
            slips = [each + surname[-1] for each in with_a_letter_dropped(surname[:-1])]
            slips += with_two_letters_swapped(surname)
            keys.update(_key([first, _spelling(each)]) for each in slips)
    return keys - {"="}


def initialled(name: str) -> str:
    """The key of an initial and the surname."""
    words = _without_initials(words_of(name))
    return _key([words[0][0], _spelling(words[-1])]) if len(words) > 1 else ""


@lru_cache(maxsize=1024)
def keys_in(name: str) -> tuple[tuple[str, ...], str]:
    """The keys of all that might be a name in it, and its key if it is initials and a surname."""
    written = words_of(name)
    spelt = [_spelling(word) for word in _without_initials(written)]
    start, *remark = _AFTER_THE_NAME.split(name[:_CHARS], 1)
    own = words_of(start) if remark else written
    initials = [word for word in own if _is_initial(word)]
    surnames = _without_initials(own)
    short = _key([initials[0], _spelling(surnames[0])]) if initials and len(surnames) == 1 else ""
    return ("=" + _spelling("".join(own)), *_runs(spelt)), short


def _runs(words: list[str]) -> Iterator[str]:
    for start in range(len(words)):
        for end in range(start + 2, min(start + _MOST_WORDS, len(words)) + 1):
            yield _key(words[start:end])
        if start + 2 < len(words):  # around a middle name
            yield "+" + _key([words[start], words[start + 2]])


def _is_initial(word: str) -> bool:
    return len(word) == 1 and word.isascii()


def _without_initials(words: list[str]) -> list[str]:
    return [word for word in words if not _is_initial(word)]


@lru_cache(maxsize=4096)
def _spelling(word: str) -> str:
    """The same for Müller and Mueller, and for Philipp and Philip."""
    return _RESPELT.sub("", shape(word))


def _key(words: Iterable[str]) -> str:
    return " ".join(sorted(words))
