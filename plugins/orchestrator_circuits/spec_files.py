"""Targets as users give them: as words of a command, or in a spec sheet."""

from collections.abc import Mapping

from orchestrator import Case, UserError
from orchestrator.toolkit.support import unknown
from orchestrator_circuits.circuit import Circuit
from orchestrator_circuits.description import Span
from orchestrator_circuits.measures import named
from orchestrator_circuits.quantities import DecimalMark, parse_quantity
from orchestrator_circuits.sheets.cases import check_ranges, read_spec_file

__all__ = ["parse_targets", "read_spec_file"]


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
    check_ranges(case, specs, "The targets")
    return case


def _mark(text: str) -> DecimalMark:
    return None if "," in text else "."
