"""A case's targets: from the words of a command, and as a row of numbers."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np

from orchestrator import Case, UserError
from orchestrator.toolkit.support import unknown
from orchestrator_circuits.circuit.circuit import Circuit, Floats
from orchestrator_circuits.circuit.measures import named
from orchestrator_circuits.circuit.quantities import DecimalMark, is_bare, parse_quantity
from orchestrator_circuits.specs.sheets.cases import check_ranges

MAX_POINTS = 50
_log = logging.getLogger(__name__)


def parse_targets(circuit: Circuit, given: Mapping[str, str]) -> Case:
    """One case from `gain=50dB vout=0.5..0.7`. A spec that the circuit's file fixes is optional."""
    specs, texts = circuit.description.specs, dict[str, str]()
    for key, text in given.items():
        if not (columns := _columns(circuit, key)):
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
        if name in texts:
            try:
                case[f"target_{name}"] = parse_quantity(texts[name], spec, mark=_mark(texts[name]))
            except ValueError as error:
                raise UserError(f"{name}={texts[name]}: {error}.") from None
        elif (fixed := circuit.description.fixed_target(name)) is not None:
            case[f"target_{name}"] = fixed
        else:
            raise UserError(f"The spec '{spec.quantity}' has no target. Add {spec.quantity}=...")
    check_ranges(case, specs, "The targets")
    return case


def listed_targets(circuit: Circuit, given: Mapping[str, str]) -> list[Case]:
    """A case for each value of the one spec that has several, as in `ugbw=10MHz,20MHz`."""
    lists = {key: values for key in given if len(values := _values(circuit, key, given[key])) > 1}
    if len(lists) > 1:
        raise UserError(
            f"{' and '.join(lists)} each have several values. A trade-off is over one spec, so "
            "give the others one value."
        )
    for key, values in lists.items():
        if len(values) > MAX_POINTS:
            raise UserError(f"{key} has {len(values)} values, and may have at most {MAX_POINTS}.")
        if len(set(map(is_bare, values))) > 1:
            raise UserError(f"{key}={given[key]}: write the unit after each value, or after none.")
        cases = [parse_targets(circuit, {**given, key: value}) for value in values]
        return list({tuple(case.values()): case for case in cases}.values())
    return [parse_targets(circuit, {key: text.strip("[]") for key, text in given.items()})]


def _values(circuit: Circuit, key: str, text: str) -> list[str]:
    """Commas separate values, unless they are a decimal mark or group the digits of one number."""
    values = [each.strip() for each in text.strip("[]").split(",")]
    if len(values) == 1 or text.startswith("["):
        return values
    try:
        case = parse_targets(
            circuit.without(set(circuit.specs) - {*_columns(circuit, key)}), {key: text}
        )
    except UserError:
        return values
    spec = circuit.description.specs[_columns(circuit, key)[0]]
    if not any(each.startswith("0") for each in values):
        # Only a frequency is ever written with three groups of digits.
        if len(values) > 2 and spec.unit != "Hz" and ".." not in text:
            return values
        read = "..".join(f"{each:g}" for each in case.values())
        _log.warning(
            "%s=%s is read as %s. For several values, write %s=[%s].", key, text, read, key, text
        )
    return [text]


def _columns(circuit: Circuit, key: str) -> list[str]:
    """The specs that a word's key means: one, or the two ends of a range."""
    specs = circuit.description.specs
    columns = [name for name, spec in specs.items() if key.lower() in (name, spec.quantity)]
    if not columns and (measure := named(key.lower())) not in (None, "voltage"):
        meant = {spec.quantity for spec in specs.values() if spec.measure == measure}
        columns = [name for name, spec in specs.items() if {spec.quantity} == meant]
    return columns


def given_targets(circuit: Circuit, given: Mapping[str, str]) -> Floats:
    """Those of the words and of the circuit's file. A spec that has neither gets NaN."""
    meant = {name for key in given for name in _columns(circuit, key)}
    fixed = circuit.description.fixed_target
    others = [name for name in circuit.specs if name not in meant and fixed(name) is None]
    case = parse_targets(circuit.without(others), given)
    return np.array([case.get(f"target_{name}", np.nan) for name in circuit.specs], np.float64)


def is_spec(circuit: Circuit, key: str) -> bool:
    return bool(_columns(circuit, key))


def _mark(text: str) -> DecimalMark:
    return None if "," in text else "."


def case_targets(circuit: Circuit, cases: Sequence[Case]) -> Floats:
    """A row of targets per case."""
    keys = [f"target_{name}" for name in circuit.specs]
    targets = np.array([[case.get(key, np.nan) for key in keys] for case in cases], np.float64)
    for case, row in zip(cases, targets, strict=True):
        if not (np.isfinite(row) & (row != 0)).all():
            raise UserError(f"The case {dict(case)} needs {', '.join(keys)}, none of them 0.")
    return targets.reshape(-1, len(keys))
