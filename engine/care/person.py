"""One person's names, and the places in a text that mention them.

The names are held as salted hashes, so that other hosts can be told whom to erase without the
address being stored again.
"""

import hashlib
import re
import secrets
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import Any

import msgspec

from postsift.engine.mail.addresses import canonical_address
from postsift.engine.origin.lists import without_tag

ERASED = "erased@erased.invalid"
# Links write %40 for the @. Mailing lists put pat=example.org into their envelope senders.
_DOMAIN = re.compile(r"(@|%40|=)(?=([\w-]{1,63}(?:\.[\w-]{1,63}){1,12}))")
_LOCAL_BACKWARDS = re.compile(r"\"?(?:[bB]2%|[\w.+'-]){1,100}")
_WIDE_LOCAL_BACKWARDS = re.compile(r"[\w.+'!#$&*/=?^{|}~-]{1,100}")
# A forwarder's sender: SRS0=HASH=TIME=example.org=pat@forwarder.test
_SRS = re.compile(r"=([\w.-]{1,253})=([\w.+'-]{1,100})(?=@)")


class Person(msgspec.Struct, frozen=True):
    salt: str
    # Of their addresses, and of the bare names under which they log in or correct.
    hashes: frozenset[str]
    delimiters: str
    # Every mention holds one of these. They only save time, and are never stored.
    hints: tuple[str, ...] = ()

    @classmethod
    def named(cls, names: Collection[str], delimiters: str) -> "Person":
        salt = secrets.token_hex(8)
        hints = tuple({name.partition("@")[0] for name in names})
        is_plain = all(re.fullmatch(r"[a-z0-9._-]+", hint) for hint in hints)
        hashes = frozenset(_hash(salt, name) for name in names)
        return cls(salt, hashes, delimiters, hints if is_plain else ())

    def goes_by(self, name: str | None) -> bool:
        """For a whole address or login, with any tag."""
        if not name:
            return False
        local, at, domain = canonical_address(name).partition("@")
        spellings = {local, without_tag(local, self.delimiters)}
        return any(_hash(self.salt, each + at + domain) in self.hashes for each in spellings)

    def is_mentioned(self, value: Any) -> bool:
        """In any string of a value that is made of lists and dicts."""
        return any(any(self._mentions(text)) for text in _strings(value))

    def redacted(self, value: Any) -> Any:
        if isinstance(value, bytes):
            text = self.redacted(value.decode(errors="surrogateescape"))
            return text.encode(errors="surrogateescape")
        if isinstance(value, list | tuple):
            return [self.redacted(each) for each in value]
        if isinstance(value, dict):
            return {self.redacted(key): self.redacted(each) for key, each in value.items()}
        if not isinstance(value, str):
            return value
        kept, done = [], 0
        for start, end in sorted(self._mentions(value)):
            kept += [value[done:start], ERASED] if start >= done else []
            done = max(done, end)
        return "".join(kept) + value[done:]

    def _mentions(self, text: str) -> Iterator[tuple[int, int]]:
        if self.hints and not any(map(text.lower().__contains__, self.hints)):
            return
        for found in _DOMAIN.finditer(text):
            before = text[max(found.start() - 100, 0) : found.start()]
            for local in _local_parts(before, is_in_sender=found[1] == "="):
                plain = re.sub("%2[bB]", "+", local).strip('"')
                # Stored headers run on into the first link, with nothing between.
                for domain in {found[2], re.sub(r"(?:https?|mailto|[_-]+)$", "", found[2])}:
                    if self.goes_by(f"{plain}@{domain}"):
                        yield found.start() - len(local), found.end() + len(domain)
        for found in _SRS.finditer(text):
            if self.goes_by(f"{found[2]}@{found[1]}"):
                yield found.start(1), found.end()


def _local_parts(before: str, is_in_sender: bool) -> set[str]:
    """The ways to read what stands before an @. mary.pat and jo-pat are never pat."""
    backwards = before[::-1]
    found = (each.match(backwards) for each in (_LOCAL_BACKWARDS, _WIDE_LOCAL_BACKWARDS))
    whole = {each[0][::-1] for each in found if each}
    # Quotes and dots, an escape such as %20 or =3D, or a list's own prefix may stand in front.
    parts = {each.lstrip("'._-") for each in whole}
    parts |= {
        each[2:]
        for each in whole
        if re.search(r"[%=][0-9A-F]{2}$", before[: len(before) - len(each) + 2])
    }
    if is_in_sender:
        parts |= {each[at.end() :] for each in whole for at in re.finditer("[+-]", each)}
    return (whole | parts) - {""}


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, bytes):
        yield value.decode(errors="surrogateescape")
    elif isinstance(value, dict):
        yield from _strings(list(value.items()))
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _strings(each)


@lru_cache(maxsize=4096)
def _hash(salt: str, name: str) -> str:
    return hashlib.sha256(f"{salt} {name}".encode(errors="replace")).hexdigest()[:32]
