"""CSV in which what came from mail stays text, whatever opens it."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

# Where a spreadsheet may see a cell begin: many are set to split on semicolons or tabs.
_FORMULA = re.compile(r"""(^|[;\t\r\n])(?=[\s"\x00-\x1f\ufeff]*[=+\-@|%＝＋－＠])""")
# Such as the queue id 4E21, or the subject 1/2.
_NUMBER_OR_DATE = re.compile(r"\s*\d[\d\s.,:/%eE+-]*")
_CHUNK = 1 << 16


class Table(NamedTuple):
    file_name: str
    columns: Sequence[str]
    rows: Iterable[Sequence[object]]


def as_csv(table: Table) -> Iterator[str]:
    buffer = io.StringIO()
    buffer.write("\ufeff")  # without it Excel does not take the file for UTF-8
    writer = csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC)
    for row in chain([table.columns], table.rows):
        writer.writerow([as_text(cell) if isinstance(cell, str) else cell for cell in row])
        if buffer.tell() > _CHUNK:
            yield buffer.getvalue()
            buffer.seek(0)
            buffer.truncate()
    yield buffer.getvalue()


def as_text(cell: str) -> str:
    return "'" + cell if _NUMBER_OR_DATE.fullmatch(cell) else _FORMULA.sub(r"\1'", cell)
