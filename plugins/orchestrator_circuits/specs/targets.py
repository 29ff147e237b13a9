"""A case's targets: from the words of a command, and as a row of numbers."""

from collections.abc import Mapping, Sequence

import numpy as np

from orchestrator import Case, UserError
from orchestrator.toolkit.support import unknown
from orchestrator_circuits.circuit.circuit import Circuit, Floats
from orchestrator_circuits.circuit.measures import named
from orchestrator_circuits.circuit.quantities import DecimalMark, parse_quantity
from orchestrator_circuits.specs.sheets.cases import check_ranges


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
