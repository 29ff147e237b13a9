"""Sorts a sheet's rows: each is a header, a row of units, a case, a remark or a mistake."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from orchestrator import UserError
from orchestrator_circuits.circuit.description import Spec
from orchestrator_circuits.specs.sheets.headers import Header, read_header
from orchestrator_circuits.specs.sheets.rows import MAX_COLUMNS, Row, Sheet, holds_targets
from orchestrator_circuits.specs.sheets.units import names_units

MAX_TITLE_ROWS = 50
_MAX_NAMED_ROWS = 10
_SPREADSHEET_ERROR = re.compile(r"#+|#[A-Z][A-Z/0-9]*[!?]?")
_log = logging.getLogger(__name__)


@dataclass
class Table:
    """A header and the rows that belong to it. A sheet may have several, one below another."""

    header: Header
    units: list[Row] = field(default_factory=list)
    cases: list[Row] = field(default_factory=list)
    remarks: list[Row] = field(default_factory=list)


def find_header(sheet: Sheet, specs: Mapping[str, Spec], commented: bool = False) -> Header | None:
    """The first. With `commented` it may follow a `#`, as NumPy writes it."""
    for row in sheet.rows[:MAX_TITLE_ROWS]:
        if commented and row[0].startswith("#"):
            row = _uncommented(row, sheet)
        if header := _header(sheet, row, specs):
            return header
    return None


def _header(sheet: Sheet, row: Row, specs: Mapping[str, Spec]) -> Header | None:
    is_comment = row[0].startswith("#") and (row[0] != "#" or sheet.delimiter == " ")
    return None if is_comment else read_header(sheet.place, row, specs)


def _uncommented(row: Row, sheet: Sheet) -> Row:
    first = row[0].lstrip("# ")
    is_own_word = sheet.delimiter == " " and not first
    return Row(row.number, [*[first] * (not is_own_word), *row.cells[1:]])


def split_tables(sheet: Sheet, first: Header, specs: Mapping[str, Spec]) -> list[Table]:
    """Says which rows are left out. Whether a case's cells are numbers is not checked yet."""
    _check_form(sheet)
    tables = [table := Table(first)]
    titles = [row for row in sheet.rows[:MAX_TITLE_ROWS] if row.number < first.row.number]
    _sort(sheet, titles, table, specs, are_titles=True)
    # Whether a row without numbers belongs to this table or the next shows only after it.
    waiting: list[Row] = []
    for row in sheet.rows[len(titles) + 1 :]:
        if table.header.count_numbers(row) and not _is_comment(sheet, row, table.header):
            _sort(sheet, waiting, table, specs)
            table.cases.append(row)
        elif header := _header(sheet, row, specs):
            tables.append(table := Table(header))
            _sort(sheet, waiting, table, specs)
        else:
            waiting.append(row)
            continue
        waiting = []
    _sort(sheet, waiting, table, specs)
    for earlier, later in pairwise(tables):
        if later.header.row.cells == earlier.header.row.cells:  # repeated, as on each page
            later.units = later.units or earlier.units
    remarks = [row for each in tables for row in each.remarks]
    _warn(sheet, "left out as a title or a comment", remarks)
    unsure = [row for each in tables for row in each.cases if re.match(r"#[^\d#]", row[0])]
    _warn(sheet, "read as a case, since a comment would have a space after its #", unsure)
    return tables


def _check_form(sheet: Sheet) -> None:
    for row in sheet.rows:
        if len(row.cells) > MAX_COLUMNS:
            raise UserError(
                f"{sheet.place}, row {row.number} is over the limit of {MAX_COLUMNS:,} columns. "
                "Delete some."
            )
        if row.quotes == "swallowing":
            raise UserError(
                f"{sheet.place}, row {row.number}: a quote opens here and closes in a later row, "
                "which would put rows of targets into one cell. Remove both quotes."
            )
    stray = [row for row in sheet.rows if row.quotes == "stray"]
    _warn(sheet, "read without a quote that is never closed", stray)


def _is_comment(sheet: Sheet, row: Row, header: Header) -> bool:
    """A `#` line, but not a spreadsheet's `#N/A`, nor an id such as `#1` before its targets."""
    if not row[0].startswith("#") or len(row.cells) == 1:
        return row[0].startswith("#")
    if _SPREADSHEET_ERROR.fullmatch(row[0]):
        return sheet.delimiter == " " and not row[0].strip("#")
    if 0 in header.indices or re.match(r"#+\s", row[0]):
        return True
    has_targets = 2 * header.count_numbers(row) > len(header.indices)
    return not (has_targets or re.fullmatch(r"#\d\S*", row[0]))


def _sort(
    sheet: Sheet,
    rows: Sequence[Row],
    table: Table,
    specs: Mapping[str, Spec],
    are_titles: bool = False,
) -> None:
    """Rows that hold no target, or with `are_titles` those above the first header."""
    header = table.header
    for row in rows:
        is_comment, texts = _is_comment(sheet, row, header), [x for x in row.cells if x]
        bare = _uncommented(row, sheet) if is_comment else row
        problem = ""
        if names_units(bare, header, specs):
            table.units.append(bare)
            problem = "has units among the cases. Move them to the header" * bool(table.cases)
        elif is_comment:
            table.remarks.append(row)
        elif header.count_numbers(row) == len(specs) > 1:
            problem = "has targets above their header. Move the header up"
        elif not are_titles and len(texts) > 1 and sheet.delimiter != " ":
            problem = "has no number for any spec. Fill it in, or start it with '# '"
        elif not are_titles and any(holds_targets(texts[0], x, len(specs)) for x in ",;\t|"):
            problem = "is a single cell. Separate its columns as those of the header are"
        else:
            table.remarks.append(row)
        if problem:
            raise UserError(f"{sheet.place}, {row} {problem}.")


def _warn(sheet: Sheet, what: str, rows: Sequence[Row]) -> None:
    if rows:
        named = ", ".join(map(str, rows[:_MAX_NAMED_ROWS]))
        more = f" and {len(rows) - _MAX_NAMED_ROWS:,} more" * (len(rows) > _MAX_NAMED_ROWS)
        _log.warning("%s: %s: %s%s.", sheet.place, what, named, more)
