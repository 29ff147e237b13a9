"""Finds each spec's column in a header, and the other columns' names."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from orchestrator import UserError
from orchestrator_circuits.circuit.description import Spec
from orchestrator_circuits.circuit.measures import ALIASES
from orchestrator_circuits.circuit.quantities import plain, starts_as_number, unit_scale
from orchestrator_circuits.specs.sheets.rows import MAX_COLUMNS, Row


@dataclass(frozen=True)
class Column:
    index: int
    unit: str
    """What follows the spec's name in the heading."""


@dataclass(frozen=True)
class Header:
    row: Row
    columns: Mapping[str, Column]
    """By the name of the spec."""

    @cached_property
    def indices(self) -> set[int]:
        return {column.index for column in self.columns.values()}

    def count_numbers(self, row: Row) -> int:
        """How many of the row's cells in the specs' columns start as a number does."""
        return sum(starts_as_number(row[index]) for index in self.indices)


def names_of(name: str, spec: Spec) -> str:
    """A pattern for the ways in which a heading may name this spec."""
    others = (spec.measure, *ALIASES.get(spec.measure, ())) if spec.measure in ALIASES else ()
    if spec.measure == "voltage" or name != spec.quantity:
        others = ()  # Several specs may share these.
    longest_first = sorted((name, *others), key=len, reverse=True)
    return f"(?:{'|'.join(re.sub('[_ ]', '[ _-]?', each) for each in longest_first)})"


def find_columns(row: Row, specs: Mapping[str, Spec]) -> dict[str, list[Column]]:
    """The columns that each spec could have. A spec that no cell names is left out."""
    cells = [plain(cell[:200]) for cell in row.cells[:MAX_COLUMNS]]
    return {name: found for name, spec in specs.items() if (found := _match(name, spec, cells))}


def _match(name: str, spec: Spec, cells: Sequence[str]) -> list[Column]:
    """A file of results has two columns for a spec, and its target is wanted."""
    unit = r"(?: ?[(\[]([^)\]]*)[)\]]|(?: in |[ _]| ?/ ?|, )([^ _]+))?"
    for prefix in ("target[ _]", ""):
        pattern = re.compile(f"{prefix}{names_of(name, spec)}{unit}", re.I)
        matches = [(index, pattern.fullmatch(cell)) for index, cell in enumerate(cells)]
        if found := [Column(index, each[1] or each[2] or "") for index, each in matches if each]:
            return found
    return []


def read_header(place: str, row: Row, specs: Mapping[str, Spec]) -> Header | None:
    """None unless the row names every spec."""
    if len(row.cells) < len(specs) or len(found := find_columns(row, specs)) < len(specs):
        return None
    return Header(row, {x: _choose(place, row, x, specs[x], found[x]) for x in specs})


def _choose(place: str, row: Row, name: str, spec: Spec, matches: Sequence[Column]) -> Column:
    """The one column whose unit fits, so that `gain_note` may stand beside `gain`."""
    fitting, problem = [], ""
    for column in matches:
        try:
            unit_scale(column.unit, spec)
            fitting.append(column)
        except ValueError as error:
            problem = f"column '{row[column.index]}': {error}"
    if len(fitting) != 1:
        problem = f"{len(fitting)} columns give {name}. Keep one" if fitting else problem
        raise UserError(f"{place}, row {row.number}, {problem}.")
    return fitting[0]


def label_columns(header: Header, rows: Sequence[Row], taken: set[int]) -> dict[str, int]:
    """The user's own columns by their headings, each of which is made distinct."""
    labels: dict[str, int] = {}
    for index in range(max(len(row.cells) for row in (header.row, *rows))):
        heading = " ".join(header.row[index].split())
        if index not in taken and (heading or any(row[index] for row in rows)):
            heading = heading or "column"
            while heading in labels or heading == "column" != header.row[index]:
                heading = f"{heading}_{index + 1}"
            labels[heading] = index
    return labels
