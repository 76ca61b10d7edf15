"""Reads a CSV or TSV table of labels and texts, as spreadsheets and data sets save it."""

import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import chardet

from postsift.engine.errors import PostsiftError
from postsift.engine.files import read_bytes, with_plain_line_ends

_LABELS = {"ham": False, "0": False, "0.0": False, "spam": True, "1": True, "1.0": True}
_LABEL_NAMES = re.compile(r"(?:is.?)?spam|labels?|class|category|target|type|v1|.*\bham\b.*spam")
_GOOD_NAMES = re.compile(r"ham|(?:not?|non).?spam|legit|good|clean|wanted")
_TEXT_NAMES = re.compile(r"(?:\w+[ _])?(?:text|message|msg|body|content|sms)|v2")
_NO_WORDS = re.compile(r"[\d\W_]*(?:T[\d\W]*Z?)?")
_TITLE_ROWS = 10
log = logging.getLogger(__name__)

NumberedRow = tuple[int, list[str]]


class Entry(NamedTuple):
    line: int
    is_spam: bool
    subject: str
    text: str


class _Layout(NamedTuple):
    separator: str
    rows: list[NumberedRow]
    label: int
    # The rows before the first labelled one: titles, and last the header.
    leading: int

    @property
    def header(self) -> list[str]:
        cells = self.rows[self.leading - 1][1] if self.leading else []
        return [cell.strip().lower() for cell in cells] if sum(map(bool, cells)) > 1 else []

    @property
    def data(self) -> list[NumberedRow]:
        header = self.rows[self.leading - 1][1] if self.header else None
        return [row for row in self.rows[self.leading :] if row[1] != header]


def read_table(path: Path, label_column: str | None, text_column: str | None) -> Iterator[Entry]:
    """A column is named by its header, or by its number from 1."""
    layout = _find_layout(path, label_column)
    header, data = layout.header, layout.data
    for line, cells in data:
        if _label(cells, layout.label) is None:
            raise PostsiftError(
                f"{path}, line {line}: the label is {_cell(cells, layout.label)[:40]!r}; "
                "it must be ham, spam, 0 or 1"
            )
    if header and not (label_column or _LABEL_NAMES.fullmatch(_cell(header, layout.label))):
        if (
            _GOOD_NAMES.search(_cell(header, layout.label))
            and _cell(data[0][1], layout.label).isdigit()
        ):
            raise PostsiftError(
                f"{path}: 1 must mean spam, but the column's name says the opposite"
            )
        log.warning("%s, line %d is taken for the header", path, layout.rows[layout.leading - 1][0])
    named = [index for index, name in enumerate(header) if name]
    width = named[-1] + 1 if header else max(min(len(cells) for _, cells in data), layout.label + 1)
    width = max(width, 2)
    text = _text_column(path, layout, width, text_column)
    subject = header.index("subject") if "subject" in header and header[text] != "subject" else -1
    for line, cells in data:
        # A text with unquoted separators spills into columns that have no name.
        body = layout.separator.join(cells[text:]) if text == width - 1 else _cell(cells, text)
        title = _cell(cells, subject) if subject >= 0 else ""
        yield Entry(line, bool(_label(cells, layout.label)), title.strip(), body.strip())


def _read(path: Path) -> str:
    # Not `files.read_text`: here the words matter, and spreadsheets save older encodings.
    data = read_bytes(path)
    found = chardet.detect(
        data, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=len(data) + 1
    )
    if not found["encoding"]:
        raise PostsiftError(f"{path}: this is not text; save the table as CSV")
    return with_plain_line_ends(data.decode(found["encoding"], "replace"))


def _find_layout(path: Path, label_column: str | None) -> _Layout:
    """The separator, quoting and label column under which the most rows make sense."""
    text = _read(path)
    if not text.strip():
        raise PostsiftError(f"{path}: the table is empty")
    layouts: list[_Layout] = []
    for separator in "\t,;|":
        for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_NONE) if separator in text else ():
            with suppress(csv.Error):
                layouts += _layouts(separator, list(_rows(text, separator, quoting)), label_column)
    if not layouts:
        wanted = f"column {label_column!r} holds no" if label_column else "no column holds"
        raise PostsiftError(f"{path}: {wanted} labels (ham, spam, 0 or 1) with a text beside them")

    def fit(layout: _Layout) -> tuple[float, bool, int]:
        labelled = sum(_label(cells, layout.label) is not None for _, cells in layout.data)
        is_named = bool(_LABEL_NAMES.fullmatch(_cell(layout.header, layout.label)))
        return labelled / (len(layout.data) + max(layout.leading - 4, 0)), is_named, labelled

    best = max(layouts, key=fit)
    for other in layouts:
        is_rival = other.rows is best.rows and fit(other) == fit(best)
        if is_rival and any(_label(c, other.label) != _label(c, best.label) for _, c in best.data):
            raise PostsiftError(
                f"{path}: columns {best.label + 1} and {other.label + 1} could both be the label; "
                "choose one with --label-column"
            )
    return best


def _rows(text: str, separator: str, quoting: int) -> Iterator[NumberedRow]:
    csv.field_size_limit(len(text) + 1)
    reader = csv.reader(
        io.StringIO(text),
        delimiter=separator,
        quoting=quoting,  # type: ignore[arg-type]
        strict=True,
        skipinitialspace=f'{separator} "' in text[:1000],
    )
    line = 1
    for cells in reader:
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            yield line, cells
        line = reader.line_num + 1


def _layouts(
    separator: str, rows: list[NumberedRow], label_column: str | None
) -> Iterator[_Layout]:
    top = rows[: _TITLE_ROWS + 1]
    seen = Counter(
        i for _, c in top if len(c) > 1 for i in range(len(c)) if _label(c, i) is not None
    )
    for column in sorted(seen):
        leading = next(at for at, (_, cells) in enumerate(top) if _label(cells, column) is not None)
        # A header may call its column of 0 and 1 "spam".
        below = {_cell(cells, column).strip() for _, cells in rows[leading + 1 :]}
        if below <= {"0", "1"} and below and _cell(top[leading][1], column).strip().isalpha():
            leading += 1
        # Below a header that names the label, a row without one is a mistake and not a title.
        named = (at + 1 for at in range(leading) if _is_header(top[at][1], column))
        layout = _Layout(separator, rows, column, next(named, leading))
        if not label_column or _column(layout.header, label_column) == column:
            yield layout


def _is_header(cells: list[str], column: int) -> bool:
    return len(cells) > 1 and bool(_LABEL_NAMES.fullmatch(_cell(cells, column).strip().lower()))


def _text_column(path: Path, layout: _Layout, width: int, wanted: str | None) -> int:
    header = layout.header
    if wanted:
        column = _column(header, wanted)
        widest = max(len(cells) for _, cells in layout.data)
        if column is None or column == layout.label or not 0 <= column < widest:
            raise PostsiftError(f"{path}: there is no text column {wanted!r}")
        return column
    sample = [cells for _, cells in layout.data[:1000]]
    worded = [
        column
        for column in range(width)
        if not all(_label(cells, column) is not None for cells in sample)
        and (width == 2 or not all(_NO_WORDS.fullmatch(_cell(c, column)) for c in sample))
    ]
    named = [column for column in worded if _TEXT_NAMES.fullmatch(_cell(header, column))]
    if len(named or worded) != 1:
        columns = ", ".join(_cell(header, c) or str(c + 1) for c in named or worded)
        cause = f"columns {columns} could each be the text" if columns else "no column holds text"
        raise PostsiftError(f"{path}: {cause}; choose one with --text-column")
    return (named or worded)[0]


def _column(header: list[str], name: str) -> int | None:
    if name.strip().lower() in header:
        return header.index(name.strip().lower())
    return int(name) - 1 if name.isdecimal() else None


def _cell(cells: list[str], column: int) -> str:
    return cells[column] if column < len(cells) else ""


def _label(cells: list[str], column: int) -> bool | None:
    return _LABELS.get(_cell(cells, column).strip().strip("\ufeff").lower())
