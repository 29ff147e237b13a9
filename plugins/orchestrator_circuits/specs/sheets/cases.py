"""Turns a spec sheet into cases."""

import csv
import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from orchestrator import Case, UserError
from orchestrator.toolkit.support import LabelledCase
from orchestrator_circuits.circuit.description import Spec
from orchestrator_circuits.circuit.quantities import (
    DecimalMark,
    decimal_mark,
    is_bare,
    own_unit,
    parse_quantity,
)
from orchestrator_circuits.specs.sheets.headers import Header, find_columns, label_columns
from orchestrator_circuits.specs.sheets.rows import (
    DELIMITERS,
    Row,
    Sheet,
    StoredNumber,
    filled,
    text_rows,
)
from orchestrator_circuits.specs.sheets.tables import (
    MAX_TITLE_ROWS,
    Table,
    find_header,
    split_tables,
)
from orchestrator_circuits.specs.sheets.units import (
    Units,
    agreed,
    check_no_unit_is_lost,
    read_units,
    unit_in,
)
from orchestrator_circuits.spice.text_files import decoded, read_bytes

MAX_BYTES = 20_000_000
MAX_CASES = 100_000
_MAX_ROWS = 2 * MAX_CASES
_ZIP, _OLD_OFFICE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_SUMMARY = re.compile(r"(grand |sub ?)?(totals?|sum|average|mean):?", re.I)
_log = logging.getLogger(__name__)

Specs = Mapping[str, Spec]


def read_spec_file(path: Path, specs: Specs) -> list[Case]:
    """A case per row, in SI units, with the row's other cells as its labels."""
    data = read_bytes(path, MAX_BYTES)
    if data.startswith(_OLD_OFFICE):
        raise UserError(
            f"{path} is an .xls workbook, or has a password. Save it as .xlsx with none, or as CSV."
        )
    sheets = _of_workbook(path, specs) if data.startswith(_ZIP) else [_of_text(path, data, specs)]
    is_short = sum(len(sheet.rows) for sheet, _ in sheets) <= _MAX_ROWS
    tables = [(x, split_tables(x, header, specs)) for x, header in sheets if is_short]
    if not 0 < sum(len(table.cases) for _, each in tables for table in each) <= MAX_CASES:
        raise UserError(f"{path} must have 1 to {MAX_CASES:,} rows of targets below its header.")
    return [case for sheet, each in tables for case in _cases(sheet, each, specs, len(sheets) > 1)]


def _of_workbook(path: Path, specs: Specs) -> list[tuple[Sheet, Header]]:
    """Every sheet that has a header."""
    from orchestrator_circuits.specs.sheets.workbooks import read_workbook

    sheets = read_workbook(path)
    headers = [find_header(x, specs) or find_header(x, specs, commented=True) for x in sheets]
    if not any(headers):
        raise UserError(_no_header(str(path), sheets, specs))
    for sheet, header in zip(sheets, headers, strict=True):
        if not header:
            _log.warning("Left out: %s", _no_header(sheet.place, [sheet], specs))
    return [(sheet, header) for sheet, header in zip(sheets, headers, strict=True) if header]


def _of_text(path: Path, data: bytes, specs: Specs) -> tuple[Sheet, Header]:
    """The delimiter is the one with which a row names every spec."""
    lines = re.split(r"\r\n?|\n", decoded(path, data))

    def sheet(delimiter: str, most: int) -> Sheet:
        rows = islice(filled(text_rows(lines, delimiter, len(specs))), most)
        return Sheet(str(path), list(rows), delimiter=delimiter)

    try:
        tops = [sheet(delimiter, MAX_TITLE_ROWS) for delimiter in DELIMITERS]
        for commented in (False, True):
            for top in tops:
                if header := find_header(top, specs, commented):
                    return sheet(top.delimiter, _MAX_ROWS + 1), header
    except csv.Error as error:
        raise UserError(f"{path} is not a table: {error}. Save it as CSV or .xlsx.") from None
    raise UserError(_no_header(str(path), tops, specs))


def _no_header(place: str, sheets: Sequence[Sheet], specs: Specs) -> str:
    rows = [row for sheet in sheets for row in sheet.rows[:MAX_TITLE_ROWS]]
    nearest = max((find_columns(row, specs) for row in rows), key=len, default={})
    return (
        f"{place} has no column for {', '.join(name for name in specs if name not in nearest)}. "
        f"It needs a header such as '{','.join(specs)}' within its first {MAX_TITLE_ROWS} rows, "
        "and a row for each case."
    )


def _cases(sheet: Sheet, tables: Sequence[Table], specs: Specs, is_named: bool) -> Iterator[Case]:
    marks = _decimal_marks(sheet, tables)
    si_units = {f"target_{name}": spec.unit for name, spec in specs.items()}
    # A remark at the top or the foot of a sheet may be about any of its tables.
    remarks = [row for table in tables for row in table.remarks]
    for table in tables:
        header, rows = table.header, table.cases
        units = read_units(sheet.place, header, table.units, rows, specs)
        taken = header.indices | {x.index for x in units.values() if x.index is not None}
        # A last column of units may have no heading.
        _check_widths(sheet, table, max(len(header.row.cells), max(taken) + 1))
        # A unit in a cell that spans two columns is stored in the first of them alone.
        notes = [*remarks, *(_where_blank(row, header) for row in table.units)]
        check_no_unit_is_lost(sheet.place, header, units, rows, notes, specs)
        columns = label_columns(header, rows, taken)
        for row in rows:
            labels = {heading: str(row[index]) for heading, index in columns.items()}
            if 0 not in taken and _SUMMARY.fullmatch(row[0]):
                raise UserError(
                    f"{sheet.place}, {row} seems to sum up the others. Delete it, or rename it."
                )
            if is_named:
                labels = {"worksheet" if "sheet" in labels else "sheet": sheet.name} | labels
            targets = _targets(sheet.place, row, header, units, specs, marks)
            check_ranges(targets, specs, f"{sheet.place}, row {row.number}")
            yield LabelledCase(targets, labels, si_units)


def _where_blank(row: Row, header: Header) -> Row:
    """The cells of a row of units that are beside a blank one, or above no spec."""
    kept = [
        cell if index not in header.indices or not row[index + 1] else ""
        for index, cell in enumerate(row.cells)
    ]
    return replace(row, cells=kept)


def _check_widths(sheet: Sheet, table: Table, width: int) -> None:
    for row in table.cases:
        # In a workbook no cell can slip into the next column.
        if sheet.delimiter and len(row.cells) > width:
            raise UserError(
                f"{sheet.place}, row {row.number} has {len(row.cells)} cells and the header has "
                f"{width}. Give each column a heading. If cells hold commas, put them in quotes "
                "or separate the columns with ';'."
            )


def _targets(
    place: str,
    row: Row,
    header: Header,
    units: Mapping[str, Units],
    specs: Specs,
    marks: Mapping[str, DecimalMark],
) -> Case:
    case = {}
    for name, column in header.columns.items():
        cell, spec, unit = row[column.index], specs[name], units[name].common
        try:
            if (index := units[name].index) is not None:
                # A value may depart from its column's unit, but not from its own row's.
                agreed(spec, own_unit(cell), beside := unit_in(row[index]))
                unit = agreed(spec, unit, beside)
                if units[name].is_needed and not row[index] and is_bare(cell):
                    raise ValueError(f"its unit is left empty. Fill it in, as {spec.unit or '-'}")
            own_mark = "." if isinstance(cell, StoredNumber) else marks[name]
            case[f"target_{name}"] = parse_quantity(cell, spec, unit, own_mark)
        except ValueError as error:
            where = f"{place}, row {row.number}, column '{header.row[column.index]}'"
            raise UserError(f"{where} has '{cell[:40]}': {error}.") from None
    return case


def _decimal_marks(sheet: Sheet, tables: Sequence[Table]) -> dict[str, DecimalMark]:
    """How to read each spec's `1,234` and `1.234`, from the other numbers. None if in doubt."""
    texts: dict[str, set[str]] = defaultdict(set)
    for table in tables:
        for name, column in table.header.columns.items():
            written = (row[column.index] for row in table.cases)
            texts[name] |= {cell for cell in written if not isinstance(cell, StoredNumber)}
    proven = {name: set(map(decimal_mark, cells)) - {None} for name, cells in texts.items()}
    has_commas = sheet.delimiter == ";" or any("," in x for each in texts.values() for x in each)
    found = set[DecimalMark]().union(*proven.values()) or {None if has_commas else "."}
    common = found.pop() if len(found) == 1 else None

    def mark_of(name: str) -> DecimalMark:
        # Where semicolons are used, 1.200 below 350 may be thousands whatever other columns show.
        has_hundreds = any(cell.isdecimal() and len(cell) > 2 for cell in texts[name])
        is_in_doubt = sheet.delimiter == ";" and common == "." and has_hundreds and not proven[name]
        return None if is_in_doubt else common

    return {name: mark_of(name) for name in texts}


def check_ranges(case: Case, specs: Specs, place: str) -> None:
    for quantity in {spec.quantity for name, spec in specs.items() if name != spec.quantity}:
        low, high = (case[f"target_{quantity}_{end}"] for end in ("min", "max"))
        if low >= high:
            raise UserError(
                f"{place}: {quantity} from {low:g} to {high:g} is empty. Put low first."
            )
