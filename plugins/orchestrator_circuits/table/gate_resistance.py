"""BSIM4's gate resistance as a resistor of its own, which is right at any frequency."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from orchestrator_circuits.spice.elements import Element
from orchestrator_circuits.spice.expressions import apply, constant, parse_number
from orchestrator_circuits.spice.outline import split_assignments
from orchestrator_circuits.spice.statements import Statement

_DEFAULTS = {
    "rgatemod": 0,
    "rshg": 0.1,
    "ngcon": 1,
    "xgw": 0,
    "xgl": 0,
    "xl": 0,
    "xw": 0,
    "wint": 0,
}


def sheet(lines: Sequence[Statement]) -> dict[str, float] | None:
    """What sets the resistance, from a model's lines and the options.

    None if there is none, or if it is no plain number: the tables then hold its first-order effect.
    """
    models = [line for line in lines if line.model]
    if len(models) != 1 or any(" scale" in line.text for line in lines):
        return None
    given = split_assignments(models[0].text.replace("(", " ").removesuffix(")"))[1]
    try:
        known = {key: parse_number(given.get(key, str(value))) for key, value in _DEFAULTS.items()}
    except ValueError:
        return None
    return known if known["rgatemod"] == 1 and known["rshg"] > 0 else None


def split_gate(transistor: Element, card: dict[str, float]) -> tuple[Element, Element]:
    """The transistor with a gate node of its own, and the resistor that leads there."""

    def ohms(width: Any, length: Any, fingers: Any, copies: Any) -> Any:
        finger = width / fingers + card["xw"] - 2 * card["wint"]
        squares = (card["xgw"] + finger / 3 / card["ngcon"]) / (length + card["xl"] - card["xgl"])
        return card["rshg"] * squares / (card["ngcon"] * fingers * copies)

    sizes = (transistor.values.get(key, constant(1.0)) for key in ("w", "l", "nf", "m"))
    drain, gate, source, bulk = transistor.nodes
    # The space keeps the name apart from any node's.
    inner = f"{transistor.name} gate"
    resistor = Element(
        f"r {inner}", (gate, inner), {"value": apply(ohms, *sizes)}, "", transistor.statement
    )
    return replace(transistor, nodes=(drain, inner, source, bulk)), resistor
