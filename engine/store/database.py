"""One connection to a database. What differs is in sqlite.py and postgres.py."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, Self, TypeVar

from sqlalchemy import ColumnElement, Engine, Executable, Row, Table
from sqlalchemy.exc import DataError, IntegrityError, SQLAlchemyError

from postsift.engine.errors import BusyStore, StoreError, UnstorableData

T = TypeVar("T")
Values = Mapping[str, Any]
AnyRow = Row[*tuple[Any, ...]]


class Database(ABC):
    def __init__(self, name: str, engine: Engine) -> None:
        self.name = name
        with self._explained():
            self.connection = engine.connect()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with suppress(SQLAlchemyError):
            self.connection.close()

    @contextmanager
    def transaction(self, writes: bool = True) -> Iterator[None]:
        """Within another transaction it is simply part of that one."""
        if self.connection.in_transaction():
            yield
            return
        with self._explained(), self.connection.begin():
            self._begin(writes)
            yield

    def rows(self, query: Executable, values: Values | None = None) -> Sequence[AnyRow]:
        with self.transaction(writes=False):
            return self.connection.execute(query, values).all()

    def pages(self, query: Executable, size: int) -> Iterator[Sequence[AnyRow]]:
        """For more rows than should be in memory at once."""
        with self.transaction(writes=False):
            yield from self.connection.execute(query.execution_options(yield_per=size)).partitions()

    def value(self, query: Executable) -> Any:
        """The first column of the first row, or None."""
        return next((row[0] for row in self.rows(query)), None)

    def execute(self, statement: Executable) -> int:
        """Returns how many rows it changed."""
        with self.transaction():
            return self.connection.execute(statement).rowcount

    def for_each(self, statement: Executable, rows: Sequence[Values]) -> None:
        if rows:
            with self.transaction():
                self.connection.execute(statement, rows)

    def write_what_fits(self, items: Sequence[T], write: Callable[[Sequence[T]], object]) -> int:
        """Leaves out the items that the database will never take, and returns their number."""
        try:
            with self.transaction():
                write(items)
        except UnstorableData:
            if len(items) <= 1:
                return len(items)
            halves = items[: len(items) // 2], items[len(items) // 2 :]
            return sum(self.write_what_fits(half, write) for half in halves)
        return 0

    @abstractmethod
    def insert(self, table: Table) -> Any:
        """An INSERT that can say what to do on a conflict."""

    @abstractmethod
    def contains(self, column: ColumnElement[Any], text: str) -> ColumnElement[bool]:
        """Whether the text is part of the column, in any case of the ASCII letters."""

    @abstractmethod
    def has_bit(self, column: ColumnElement[Any], bit: int) -> ColumnElement[bool]:
        """Bits are counted from the least significant one of the first byte."""

    @abstractmethod
    def lock_schema(self) -> None:
        """Keeps other migrations out until the transaction ends."""

    @abstractmethod
    def training_lock(self) -> AbstractContextManager[bool]:
        """Gives whether this host may train."""

    @abstractmethod
    def is_replaced(self) -> bool:
        """Whether the connection now leads to a file that was deleted, or restored over."""

    @abstractmethod
    def size(self) -> int:
        """In bytes."""

    def revision(self) -> object:
        """Costs next to nothing, and stays equal only while no other connection writes."""
        return object()

    @abstractmethod
    def settle(self, scrubs: bool = False) -> bool:
        """Puts all into the one file; with `scrubs`, nothing deleted stays. False if it is busy."""

    def rewrite(self) -> bool:
        """Writes all anew, so that nothing deleted stays in its files. False if it is busy."""
        try:
            return self.settle(scrubs=True)
        except BusyStore:
            return False

    @abstractmethod
    def _begin(self, writes: bool) -> None: ...

    @abstractmethod
    def _kind_of(self, error: BaseException) -> type[StoreError]: ...

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (SQLAlchemyError, UnicodeError, OverflowError) as error:
            # SQLAlchemy's own text quotes the values, which come from mail.
            cause = getattr(error, "orig", None) or error
            is_data = isinstance(error, DataError | IntegrityError)
            is_data |= isinstance(cause, UnicodeError | OverflowError)
            kind = UnstorableData if is_data else self._kind_of(cause)
            first_line = str(cause).strip().partition("\n")[0]
            raise kind(f"{self.name}: {first_line}") from None


def like_pattern(text: str) -> str:
    """For LIKE with `|` as its escape."""
    return "%" + text.replace("|", "||").replace("%", "|%").replace("_", "|_") + "%"
