"""What the readers of archives have in common."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from postsift.engine.mail.attachments import limits
from postsift.engine.mail.attachments.formats import Read, member
from postsift.engine.mail.attachments.found import File, Hazard
from postsift.engine.mail.attachments.hazards import is_project
from postsift.engine.mail.attachments.kinds import kinds_of


class Entry(NamedTuple):
    name: str
    size: int
    is_encrypted: bool


class Listing:
    """The directory of an archive."""

    def __init__(self, archive: File, entries: list[Entry]) -> None:
        self._archive = archive
        self._entries = entries
        self._is_project = is_project(path_of(entry.name) for entry in entries)
        self._unpacked = sum(entry.size for entry in entries)
        self.is_bomb = is_bomb(self._unpacked, len(archive.data))

    def report(self) -> Iterator[Read]:
        name = self._archive.name
        if any(entry.is_encrypted for entry in self._entries):
            yield encrypted(self._archive)
        if self.is_bomb:
            yield Hazard("bomb", name, f"unpacks to {self._unpacked // 10**6:,} MB")
        for entry in self._entries:
            yield from member(File(path_of(entry.name), in_project=self._is_project))
        yield None

    def unpack(self, name: str, read: Callable[[int], bytes]) -> File:
        return completed(File(path_of(name), "", read(limits.HEAD_BYTES), self._is_project), read)


def completed(file: File, read: Callable[[int], bytes]) -> File:
    """Adds the rest to a file's first bytes, if a reader will want it."""
    if len(file.data) == limits.HEAD_BYTES and kinds_of(file):
        return file._replace(data=file.data + read(limits.UNPACKED_BYTES))
    return file


def path_of(name: str) -> str:
    return name.replace("\\", "/").removeprefix("./")


def is_bomb(unpacked: int, packed: int) -> bool:
    return unpacked > max(limits.BOMB_BYTES, packed * limits.BOMB_RATIO)


def encrypted(archive: File) -> Hazard:
    return Hazard("encrypted", archive.name, "is an encrypted archive")


def crowded(archive: File) -> Hazard:
    return Hazard("bomb", archive.name, f"holds more than {limits.BOMB_FILES:,} files")
