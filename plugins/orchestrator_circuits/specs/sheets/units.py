"""The units that a table gives apart from its values: in a heading, a row or a column."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from orchestrator import UserError
from orchestrator_circuits.circuit.description import Spec
from orchestrator_circuits.circuit.quantities import (
    is_bare,
    own_unit,
    parse_quantity,
    plain,
    same_unit,
    unit_scale,
)
from orchestrator_circuits.specs.sheets.headers import Header, names_of
from orchestrator_circuits.specs.sheets.rows import Row

# Written like this, these are units and hardly anything else, unlike `A`, `k` or `x`.
_UNMISTAKABLE = re.compile(
    r"\b(?:d[Bb]|(?i:[kmg]hz)|[fpnuμm][AVW]|[pnμm]s|[kM](?:Ω|Ohm)|V/[nuμm]s|[nuμm]m\^?2)\b"
)
_UNIT_WORD = r"[ _(\[-]*units?[ _()\[\]-]*"


@dataclass(frozen=True)
class Units:
    """Where one spec's unit is given."""

    common: str
    """For all rows."""
    index: int | None
    """A column with one for each row."""
    is_needed: bool
    """Whether an empty cell in that column is in doubt: people write a unit once for all rows."""


def unit_in(cell: str) -> str:
    """`MHz` from `[MHz]`, `in MHz` or `/ MHz`, and nothing from `-`."""
    return re.sub(r"^(in |/)", "", plain(cell).strip("()[]{}-\u2013\u2014 ")).strip()


def _fits(unit: str, spec: Spec) -> bool:
    try:
        unit_scale(unit, spec)
    except ValueError:
        return False
    return bool(unit)


def _scales(unit: str, spec: Spec) -> bool:
    """Whether it is a unit of the spec, and not the SI one."""
    return _fits(unit, spec) and not same_unit(unit, "", spec)


def names_units(row: Row, header: Header, specs: Mapping[str, Spec]) -> bool:
    """Whether this is a row of units. One good unit is enough, so that a bad one is reported."""
    units = {name: unit_in(row[column.index]) for name, column in header.columns.items()}
    fitting = [unit for name, unit in units.items() if _fits(unit, specs[name])]
    is_sure = len(fitting) > 1 or any(map(_UNMISTAKABLE.fullmatch, units.values()))
    is_whole = len(fitting) == sum(map(bool, units.values())) > 0
    return not header.count_numbers(row) and (is_sure or is_whole)


def read_units(
    place: str, header: Header, rows: Sequence[Row], cases: Sequence[Row], specs: Mapping[str, Spec]
) -> dict[str, Units]:
    """`rows` are the rows of units."""
    columns, units = dict(_unit_columns(header, cases, specs)), {}
    for name, column in header.columns.items():
        common = column.unit
        for row in rows:
            try:
                common = agreed(specs[name], common, unit_in(row[column.index]))
            except ValueError as error:
                heading = header.row[column.index]
                raise UserError(
                    f"{place}, row {row.number}, column '{heading}': {error}."
                ) from None
        index = columns.get(name)
        given = set() if index is None or common else {row[index] for row in cases}
        is_needed = any(_scales(unit_in(cell), specs[name]) for cell in given)
        units[name] = Units(common, index, is_needed)
    return units


def agreed(spec: Spec, first: str, second: str) -> str:
    """The unit that two places give, either of which may be empty. Raises ValueError."""
    if not same_unit(first or second, second or first, spec):
        raise ValueError(f"its unit is given both as {first} and as {second}. Keep one")
    return first or second


def _unit_columns(
    header: Header, cases: Sequence[Row], specs: Mapping[str, Spec]
) -> Iterator[tuple[str, int]]:
    """A column headed `gain unit` serves that spec. Another serves the neighbour that it fits."""
    free = {column.index: name for name, column in header.columns.items()}
    for index in range(max(len(row.cells) for row in (header.row, *cases))):
        heading = plain(header.row[index]).lower()
        if index in header.indices or not (heading or {index - 1, index + 1} & free.keys()):
            continue
        owners = [
            at
            for at, name in free.items()
            for names in [f"(?:target[ _])?{names_of(name, specs[name])}"]
            if re.fullmatch(f"{names}{_UNIT_WORD}|{_UNIT_WORD}(?:of )?{names}[)\\]]?", heading)
        ]
        if not owners and (beside := [at for at in (index - 1, index + 1) if at in free]):
            given = {unit_in(cell) for cell in {row[index] for row in cases}} - {""}
            is_called_unit = re.fullmatch(rf"{_UNIT_WORD}[.\d]*", heading)
            if is_called_unit or (given and not heading) or any(map(_UNMISTAKABLE.match, given)):
                owners = [at for at in beside if all(_fits(x, specs[free[at]]) for x in given)]
            if is_called_unit and index - 1 in free and _needs_unit(header, cases, free[index - 1]):
                owners.append(index - 1)  # so that a unit which fits nothing is reported
        if owners:
            yield free.pop(owners[0]), index


def _needs_unit(header: Header, cases: Sequence[Row], name: str) -> bool:
    column = header.columns[name]
    return not column.unit and any(is_bare(row[column.index]) for row in cases)


def check_no_unit_is_lost(
    place: str,
    header: Header,
    units: Mapping[str, Units],
    cases: Sequence[Row],
    notes: Sequence[Row],
    specs: Mapping[str, Spec],
) -> None:
    """Refuses to read numbers as SI while a note or another column seems to give their unit."""
    unitless = [
        name
        for name, each in units.items()
        if not each.common and each.index is None and _needs_unit(header, cases, name)
    ]
    if not unitless:
        return
    taken = header.indices | {each.index for each in units.values()}
    headings = (unit_in(cell) for at, cell in enumerate(header.row.cells) if at not in taken)
    mentions = dict.fromkeys(filter(_UNMISTAKABLE.fullmatch, headings), header.row)
    for row in notes:
        mentions |= dict.fromkeys(_mentioned(row.cells), row)
    for row in cases:
        labels = {index: cell for index, cell in enumerate(row.cells) if index not in taken}
        # Without quotes, 1,5mA is cut into a target of 1 and a label.
        tails = [
            own_unit(x) for at, x in labels.items() if at - 1 in taken and row[at - 1].isdigit()
        ]
        mentions |= dict.fromkeys(_mentioned([*labels.values(), *tails]), row)
    for name in unitless:
        index = header.columns[name].index
        heading, value = header.row[index], next(x[index] for x in cases if is_bare(x[index]))
        for unit, row in mentions.items():
            if _scales(unit, specs[name]) and _could_be_in(unit, value, specs[name]):
                raise UserError(
                    f"{place}, {row} mentions {unit}, and the column '{heading}' has no unit. "
                    f"Head it '{heading} ({unit})' or '{heading} ({specs[name].unit})'."
                )


def _mentioned(cells: Sequence[str]) -> list[str]:
    """The units that stand alone. In "a 20 MHz amplifier", the unit is that number's own."""
    return _UNMISTAKABLE.findall(re.sub(r"\b[0-9][0-9.]* ?[^\s,;]*", "", plain(" , ".join(cells))))


def _could_be_in(unit: str, value: str, spec: Spec) -> bool:
    """A frequency of 2e7 is not in MHz, whatever a note says."""
    try:
        parse_quantity(value, spec, unit)
    except ValueError:
        return False
    return True
