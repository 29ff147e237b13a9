"""A sheet's rows, and how they are cut out of delimited text."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from orchestrator_circuits.circuit.quantities import starts_as_number

DELIMITERS = ",;\t| "
MAX_COLUMNS = 1000
_MAX_LINES_IN_A_ROW = 100
_INVISIBLE = " \x1a\u200b\ufeff"

Quotes = Literal["fine", "stray", "swallowing"]
"""A stray quote is never closed. A swallowing one is, but has rows of targets inside."""


class StoredNumber(str):
    """A number that a workbook holds as one, so that its point is a decimal point."""


@dataclass(frozen=True)
class Row:
    number: int
    cells: Sequence[str]
    """As they were written, without the empty ones at the end."""
    quotes: Quotes = "fine"

    def __getitem__(self, index: int) -> str:
        return self.cells[index] if index < len(self.cells) else ""

    def __str__(self) -> str:
        text = " ".join(", ".join(filter(None, self.cells)).split())
        return f"row {self.number} ('{text[:50]}{'...' * (len(text) > 50)}')"


@dataclass(frozen=True)
class Sheet:
    place: str
    """What messages call it."""
    rows: Sequence[Row]
    name: str = ""
    """Its name in a workbook."""
    delimiter: str = ""
    """Empty for a workbook's sheet."""


def filled(rows: Iterable[Row]) -> Iterator[Row]:
    """Without the rows that are empty, a ruled line or a Markdown fence."""
    for row in rows:
        cells = list(row.cells)
        while cells and not cells[-1].strip(_INVISIBLE):
            cells.pop()
        if not re.fullmatch(r"[-=+:| ]*|```\w*", "".join(cells)):
            yield Row(row.number, cells, row.quotes)


def text_rows(lines: Sequence[str], delimiter: str, spec_count: int) -> Iterator[Row]:
    """A quoted cell may span lines, but a quote that was left open takes no other row with it.

    Raises `csv.Error` for a cell of over 128 kB.
    """
    start = 0
    while start < len(lines):
        if not lines[start].strip(DELIMITERS):  # a spreadsheet may save a million of these
            start += 1
            continue
        ahead = range(start, min(start + _MAX_LINES_IN_A_ROW, len(lines)))
        reader = csv.reader(
            (lines[n] + "\n" for n in ahead),
            delimiter=delimiter,
            skipinitialspace=True,
            strict=True,
        )
        try:
            cells, count = next(reader), reader.line_num
        except csv.Error:
            (cells, quotes), count = _line_alone(lines[start], delimiter), 1
        else:
            spanned = lines[start : start + count] if count > 1 else []
            targets = sum(holds_targets(line, delimiter, spec_count) for line in spanned)
            quotes = "swallowing" if targets > 1 else "fine"
        yield Row(start + 1, [cell.strip() for cell in cells], quotes)
        start += count


def _line_alone(line: str, delimiter: str) -> tuple[list[str], Quotes]:
    cells = next(csv.reader([line + "\n"], delimiter=delimiter, skipinitialspace=True))
    if not cells[-1].endswith("\n"):  # only text after a closing quote, as in `"a" ,1`
        return cells, "fine"
    rest = cells.pop()
    return [*cells, *(rest.split() if delimiter == " " else rest.split(delimiter))], "stray"


def holds_targets(line: str, delimiter: str, spec_count: int) -> bool:
    """Whether this text could be a row of targets, even if some of them are not numbers."""
    cells = line.split(delimiter)
    return len(cells) >= spec_count and 2 * sum(map(starts_as_number, cells)) >= spec_count
