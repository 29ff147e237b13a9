"""The area that a design's transistors take."""

import re
from functools import lru_cache

import numpy as np

from orchestrator_circuits.circuit import Circuit, Floats
from orchestrator_circuits.spice.expressions import parse_expression
from orchestrator_circuits.spice.netlist import Netlist, parse_netlist


def gate_area(circuit: Circuit, values: Floats) -> Floats:
    """The sum of W * L * m in m², for each row of parameters. It needs no simulation."""
    netlist, scale = _transistors(circuit)
    scope = netlist.scope(dict(zip(circuit.grid.names, values.T, strict=True)))
    total = np.zeros(len(values))
    for each in netlist.elements:
        total += each.values["w"](scope) * each.values["l"](scope) * each.values["m"](scope)
    return total * scale**2


@lru_cache(maxsize=64)
def _transistors(circuit: Circuit) -> tuple[Netlist, float]:
    netlist, scale = parse_netlist(circuit.statements, kinds="m"), 1.0
    for each in netlist.elements:
        if not {"w", "l"} <= each.values.keys():
            raise each.statement.error("its area is unknown. Give it w= and l=.")
    for line in netlist.settings:
        if line.keyword.startswith(".opt") and (given := re.search(r" scale ?= ?(\S+)", line.text)):
            try:
                scale = float(parse_expression(given[1])({}))
            except (ValueError, KeyError):
                raise line.error("give the scale as a number.") from None
    return netlist, scale
