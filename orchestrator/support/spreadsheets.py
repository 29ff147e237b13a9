"""Tables of results as CSV files."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from orchestrator.support.files import write_atomically

# Some spreadsheets also begin a cell after a semicolon or a tab. A number such as -40 is harmless.
_FORMULA = re.compile(r"^(?![+-][0-9]+(?:\.[0-9]+)?\Z)(?=\s*[=+@-]|[\t\r])|(?<=[;\t])(?=[=+@-])")


def write_rows(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """A CSV file in which a spreadsheet takes no text for a formula."""

    def cell(value: Any) -> Any:
        if isinstance(value, str):
            return _FORMULA.sub("'", value)
        is_whole = value is not None and float(value).is_integer() and abs(value) < 1e15
        return int(value) if is_whole else value

    columns = list(dict.fromkeys(key for row in rows for key in row))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(cell, columns))
    writer.writerows([cell(row.get(key)) for key in columns] for row in rows)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, text.getvalue())
