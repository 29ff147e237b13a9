"""Reads a table of target specs, as spreadsheets and people save one."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from orchestrator import Case, UserError
from orchestrator.errors import unknown
from orchestrator_circuits.circuit import Circuit
from orchestrator_circuits.description import Span, Spec
from orchestrator_circuits.measures import ALIASES, named
from orchestrator_circuits.quantities import (
    DecimalMark,
    decimal_mark,
    parse_quantity,
    plain,
    unit_scale,
)
from orchestrator_circuits.text_files import read_text

MAX_BYTES = 20_000_000
MAX_CASES = 100_000
_MAX_TITLE_ROWS = 50

Row = tuple[int, list[str]]


@dataclass
class _Column:
    index: int
    unit: str


def parse_targets(circuit: Circuit, given: Mapping[str, str]) -> Case:
    """One case from `gain=50dB vout=0.5..0.7`. A spec that the circuit's file fixes is optional."""
    specs, texts = circuit.description.specs, dict[str, str]()
    for key, text in given.items():
        columns = [name for name, spec in specs.items() if key.lower() in (name, spec.quantity)]
        if not columns and (measure := named(key.lower())) not in (None, "voltage"):
            meant = {spec.quantity for spec in specs.values() if spec.measure == measure}
            columns = [name for name, spec in specs.items() if {spec.quantity} == meant]
        if not columns:
            raise unknown("spec", key, {spec.quantity for spec in specs.values()})
        if len(ends := text.split("..")) != len(columns):
            form = "LOW..HIGH" if len(columns) == 2 else "one value"
            raise UserError(f"{key}={text}: write this spec as {form}.")
        if texts.keys() & columns:
            raise UserError(
                f"{key}={text}: '{specs[columns[0]].quantity}' is given twice. Keep one."
            )
        texts |= dict(zip(columns, ends, strict=True))
    case = {}
    for name, spec in specs.items():
        rules = {rules[name] for rules in circuit.description.sets.values()}
        if name in texts:
            try:
                case[f"target_{name}"] = parse_quantity(texts[name], spec, mark=_mark(texts[name]))
            except ValueError as error:
                raise UserError(f"{name}={texts[name]}: {error}.") from None
        elif len(rules) == 1 and isinstance(rule := rules.pop(), Span) and rule.low == rule.high:
            case[f"target_{name}"] = rule.low
        else:
            raise UserError(f"The spec '{spec.quantity}' has no target. Add {spec.quantity}=...")
    _check_ranges(case, specs, "The targets")
    return case


def _mark(text: str) -> DecimalMark:
    return None if "," in text else "."


def _check_ranges(case: Case, specs: Mapping[str, Spec], place: str) -> None:
    for quantity in {spec.quantity for name, spec in specs.items() if name != spec.quantity}:
        low, high = (case[f"target_{quantity}_{end}"] for end in ("min", "max"))
        if low >= high:
            raise UserError(
                f"{place}: {quantity} from {low:g} to {high:g} is empty. Put low first."
            )


def read_spec_file(path: Path, specs: Mapping[str, Spec]) -> list[Case]:
    """A case per row, in SI units. Other columns, empty rows and `#` comments are passed over."""
    text = read_text(path, MAX_BYTES)
    delimiter, (header_line, header), columns = _find_header(path, text, specs)
    body = (
        row for row in _rows(path, text, delimiter) if row[0] > header_line and row[1] != header
    )
    rows = list(islice(body, MAX_CASES + 1))
    if rows and _units_below(rows[0], columns, specs):
        del rows[0]
    if not 0 < len(rows) <= MAX_CASES:
        raise UserError(f"{path} must have 1 to {MAX_CASES:,} rows of targets below its header.")
    mark = _decimal_mark(rows, [column.index for column in columns.values()], delimiter)

    cases: list[Case] = []
    for line, cells in rows:
        if len(cells) > len(header):
            raise UserError(
                f"{path}, row {line} has {len(cells)} cells and the header has {len(header)}. "
                "If numbers hold commas, put them in quotes or separate the columns with ';'."
            )
        case = {}
        for name, column in columns.items():
            cell = cells[column.index] if column.index < len(cells) else ""
            try:
                case[f"target_{name}"] = parse_quantity(cell, specs[name], column.unit, mark)
            except ValueError as error:
                place = f"{path}, row {line}, column '{header[column.index]}'"
                raise UserError(f"{place} has '{cell[:40]}': {error}.") from None
        _check_ranges(case, specs, f"{path}, row {line}")
        cases.append(case)
    return cases


def _rows(path: Path, text: str, delimiter: str) -> Iterator[Row]:
    """The rows that hold anything, with their line numbers and without empty cells at the end."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            cells = [plain(cell) for cell in row]
            while cells and not cells[-1].strip("\x1a"):
                cells.pop()
            if cells and not _is_remark(cells, delimiter):
                yield reader.line_num, cells
    except csv.Error as error:
        raise UserError(f"{path}, row {reader.line_num}: {error}. Check its quotes.") from None


def _is_remark(cells: Sequence[str], delimiter: str) -> bool:
    """A `#` line or a Markdown fence; not a spreadsheet's `#N/A`, nor a column headed `#`."""
    if len(cells) > 1 and delimiter != " " and re.fullmatch(r"#+|#[A-Z][A-Z/0-9]*[!?]?", cells[0]):
        return False
    return cells[0].startswith(("#", "```"))


def _units_below(row: Row, columns: Mapping[str, _Column], specs: Mapping[str, Spec]) -> bool:
    """If this row only names units, give them to the columns."""
    cells = dict(enumerate(cell.strip("()[]-") for cell in row[1]))
    units = {name: cells.get(column.index, "") for name, column in columns.items()}
    try:
        for name, unit in units.items():
            unit_scale(unit, specs[name])
    except ValueError:
        return False
    for name, column in columns.items():
        column.unit = units[name] or column.unit
    return any(units.values())


def _find_header(
    path: Path, text: str, specs: Mapping[str, Spec]
) -> tuple[str, Row, dict[str, _Column]]:
    nearest: dict[str, list[_Column]] = {}
    for delimiter in ",;\t| ":
        for line, cells in islice(_rows(path, text, delimiter), _MAX_TITLE_ROWS):
            found = {name: match for name in specs if (match := _match(name, specs[name], cells))}
            if len(found) == len(specs):
                columns = {
                    name: _choose(f"{path}, row {line}", name, specs[name], matches, cells)
                    for name, matches in found.items()
                }
                return delimiter, (line, cells), columns
            nearest = max(nearest, found, key=len)
    missing = ", ".join(name for name in specs if name not in nearest)
    raise UserError(
        f"{path} has no column for {missing}. It needs a header such as '{','.join(specs)}' "
        f"within its first {_MAX_TITLE_ROWS} rows."
    )


def _match(name: str, spec: Spec, cells: Sequence[str]) -> list[_Column]:
    """The columns headed by this spec. A file of results has two, and its target is wanted."""
    others = (spec.measure, *ALIASES.get(spec.measure, ())) if spec.measure in ALIASES else ()
    if spec.measure == "voltage" or name != spec.quantity:
        others = ()  # Several specs may share these.
    longest_first = sorted((name, *others), key=len, reverse=True)
    names = "|".join(re.sub("[_ ]", "[ _-]?", each) for each in longest_first)
    unit = r"(?: ?[(\[]([^)\]]*)[)\]]|(?: in |[ _]| ?/ ?|, )([^ _]+))?"
    for prefix in ("target[ _]", ""):
        pattern = re.compile(f"{prefix}(?:{names}){unit}", re.I)
        matches = [(index, pattern.fullmatch(cell)) for index, cell in enumerate(cells)]
        if found := [_Column(index, each[1] or each[2] or "") for index, each in matches if each]:
            return found
    return []


def _choose(
    place: str, name: str, spec: Spec, matches: Sequence[_Column], header: Sequence[str]
) -> _Column:
    """The one column whose unit fits, so that `gain_note` may stand beside `gain`."""
    fitting, problem = [], ""
    for column in matches:
        try:
            unit_scale(column.unit, spec)
            fitting.append(column)
        except ValueError as error:
            problem = f"column '{header[column.index]}': {error}"
    if len(fitting) != 1:
        problem = f"{len(fitting)} columns give {name}. Keep one" if fitting else problem
        raise UserError(f"{place}, {problem}.")
    return fitting[0]


def _decimal_mark(rows: Sequence[Row], indices: Sequence[int], delimiter: str) -> DecimalMark:
    """How to read `1,234` and `1.234`, from the file's other numbers. None if they disagree."""
    cells = [cells[index] for _, cells in rows for index in indices if index < len(cells)]
    proven = {decimal_mark(cell) for cell in cells} - {None}
    if proven:
        return proven.pop() if len(proven) == 1 else None
    return None if delimiter == ";" or any("," in cell for cell in cells) else "."
