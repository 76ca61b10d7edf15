"""Takes one person's mail out of the training sets, which are gzipped JSON, a message a line."""

import gzip
import io
import zlib
from collections import Counter

import msgspec
from sqlalchemy import select, update

from postsift.engine.care.person import Person
from postsift.engine.errors import PostsiftError
from postsift.engine.files import read_bytes, write_atomically
from postsift.engine.state import StateFolder, time_of
from postsift.engine.store.database import Database
from postsift.engine.store.tables import training_sets
from postsift.engine.store.training_sets import TrainingSets


def erase_from_files(
    state: StateFolder, person: Person, before: float, is_real: bool
) -> Counter[str]:
    """Returns how many messages each set loses."""
    lost: Counter[str] = Counter()
    for name, path in TrainingSets(state).files().items():
        if time_of(name) <= before:
            data, lost[name] = _without(person, name, read_bytes(path))
            if lost[name] and is_real:
                write_atomically(path, data, 0o600)
    return +lost


def erase_from_table(database: Database, person: Person, is_real: bool) -> Counter[str]:
    lost: Counter[str] = Counter()
    kept = select(training_sets.c.name).where(training_sets.c.data.is_not(None))
    for (name,) in database.rows(kept):
        same = training_sets.c.name == name
        data = database.value(select(training_sets.c.data).where(same))
        data, lost[name] = _without(person, name, data)
        if lost[name] and is_real:
            database.execute(update(training_sets).where(same).values(data=data))
    return +lost


def _without(person: Person, name: str, data: bytes) -> tuple[bytes, int]:
    kept, lost = io.BytesIO(), 0
    try:
        with gzip.open(io.BytesIO(data)) as lines, gzip.open(kept, "wb", 3) as rest:
            for line in lines:
                if person.is_mentioned(msgspec.json.decode(line)):
                    lost += 1
                else:
                    rest.write(line)
    except (OSError, EOFError, zlib.error, msgspec.DecodeError) as error:
        raise PostsiftError(
            f"training set {name} cannot be read: {error}; `postsift sets drop {name}` removes it"
        ) from error
    return kept.getvalue(), lost
