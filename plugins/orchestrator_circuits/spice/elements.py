"""Parses one element's line."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from orchestrator import UserError
from orchestrator_circuits.spice.expressions import Expression, apply, constant, parse_expression
from orchestrator_circuits.spice.outline import WAVEFORM, words
from orchestrator_circuits.spice.statements import Statement

GROUND = "0"
GEOMETRY = ("w", "l", "nf", "ad", "as", "pd", "ps", "nrd", "nrs", "sa", "sb", "sd")
"""The instance parameters that tell one MOSFET's table from another's."""
NODES = {"r": 2, "c": 2, "l": 2, "v": 2, "i": 2, "e": 4, "g": 4, "f": 2, "h": 2, "m": 4}
_WAVE = re.compile(rf"(^|\n){WAVEFORM}\n?\((\{{[^{{}}]*\}}|'[^']*'|[^(){{']++)*+\)")
_ZERO, _ONE = constant(0.0), constant(1.0)


class NeedsNgspiceError(UserError):
    """The circuit may be right, but the table simulator cannot take it."""


@dataclass(frozen=True)
class Element:
    """One device. `values` has `value`; or a source's `dc`, `ac` and `phase`; or `m`, `w`, ..."""

    name: str
    nodes: tuple[str, ...]
    values: Mapping[str, Expression]
    reference: str
    """A MOSFET's model, or the voltage source whose current controls an F or H source."""
    statement: Statement
    models: tuple[Statement, ...] = ()
    """A MOSFET's `.model` lines, one for each bin."""
    letter: str = ""
    """For a kit's device, which is a black box: the first letter of its line. Its `reference` is
    then its subcircuit or model, and its `values` are its arguments."""
    when: Expression | None = None
    """Inside an `.if`: 1 where the element is part of the circuit, and else 0."""

    @property
    def kind(self) -> str:
        """A kit's transistor is an `m`, and its resistors and capacitors are each an `x`."""
        return self.name[0]


def unsupported(statement: Statement, what: str) -> NeedsNgspiceError:
    error = statement.error(f"the table simulator cannot read {what}. Use simulator=ngspice.")
    return NeedsNgspiceError(*error.args)


def parse_element(statement: Statement, lenient: bool = False) -> Element:
    """If `lenient`, only a MOSFET's size is read of its instance parameters."""
    name, *parts = words(statement)
    kind, count = name[0], NODES[name[0]]
    nodes, rest = tuple(parts[:count]), parts[count:]
    reference = rest.pop(0) if kind in "fhm" and rest else ""
    try:
        if len(nodes) < count or any(re.search(r"[=({']", node) for node in nodes):
            raise ValueError(f"it needs {count} nodes")
        if kind == "m" and (not reference or "=" in reference):
            raise ValueError("it needs drain, gate, source and bulk nodes, then a model")
        if kind in "vi":
            values = _source_values(rest)
        elif kind == "m":
            rest = [word for word in rest if not lenient or re.match("(w|l|m|nf)=", word)]
            values = {"m": _ONE} | _keyed(rest, ("m", *GEOMETRY))
        else:
            values = _linear_values(kind, rest)
    except ValueError as error:
        raise unsupported(statement, f"this line: {error}") from None
    return Element(name, nodes, values, reference, statement)


def _keyed(parts: Sequence[str], keys: Sequence[str]) -> dict[str, Expression]:
    values = {}
    for key, _, text in (word.partition("=") for word in parts):
        if key not in keys:
            raise ValueError(f"'{key}' is not one of {', '.join(keys)}")
        values[key] = parse_expression(text)
    return values


def _linear_values(kind: str, parts: Sequence[str]) -> dict[str, Expression]:
    if not parts or (len(parts) > 1 and kind not in "rcl"):
        raise ValueError("it needs exactly one value")
    value = parse_expression(parts[0].removeprefix(f"{kind}="))
    if copies := _keyed(parts[1:], ("m", "ic")).get("m"):
        return {
            "value": apply(np.multiply if kind == "c" else np.divide, value, copies),
            "m": copies,
        }
    return {"value": value}


def _source_values(parts: Sequence[str]) -> dict[str, Expression]:
    values, expected = {}, ["dc"]
    # Only a transient reads the waveform, provided that the source has a DC value of its own.
    text, waveforms = _WAVE.subn("", "\n".join(parts))
    for word in filter(None, text.split("\n")):
        key, _, value = word.partition("=")
        if key == "dc":
            expected = ["dc"]
        elif key == "ac":
            expected, values["ac"] = ["ac", "phase"], _ONE
        else:
            value = word
        if value and (not expected or re.match(WAVEFORM, value)):
            raise ValueError("a source has a DC value, an AC magnitude and phase, and a waveform")
        if value:
            values[expected.pop(0)] = parse_expression(value)
    if waveforms and "dc" not in values:
        raise ValueError("a source with a waveform needs 'dc VALUE' too")
    return dict.fromkeys(("dc", "ac", "phase"), _ZERO) | values
