"""The area that a design's transistors take."""

from functools import lru_cache

import numpy as np

from orchestrator_circuits.circuit.circuit import Circuit, Floats
from orchestrator_circuits.spice.netlist import Netlist, parse_netlist


def gate_area(circuit: Circuit, values: Floats) -> Floats:
    """The sum of W * L * m in m², for each row of parameters. It needs no simulation."""
    netlist = _transistors(circuit)
    scope = netlist.scope(dict(zip(circuit.grid.names, values.T, strict=True)))
    total = np.zeros(len(values))
    for each in netlist.elements:
        area = each.values["w"](scope) * each.values["l"](scope) * each.values["m"](scope)
        total += area * each.when(scope) if each.when else area
    return total * circuit.geometry.scale**2


@lru_cache(maxsize=64)
def _transistors(circuit: Circuit) -> Netlist:
    netlist = parse_netlist(circuit.outline, kinds="m")
    for each in netlist.elements:
        if not {"w", "l"} <= each.values.keys():
            raise each.statement.error("its area is unknown. Give it w= and l=.")
    return netlist
