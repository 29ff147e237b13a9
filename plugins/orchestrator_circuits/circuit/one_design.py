"""A circuit that is cut down to one design, which ngspice then loads many times faster."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

from orchestrator_circuits.circuit.circuit import Circuit, Floats
from orchestrator_circuits.circuit.corners import Corner, Deck
from orchestrator_circuits.circuit.description import Parameter
from orchestrator_circuits.spice.bins import Geometry
from orchestrator_circuits.spice.bounds import unused_bins

_Deck = TypeVar("_Deck", Deck, Corner)


def for_design(circuit: Circuit, values: Floats) -> Circuit:
    """It starts from these sizes, and holds only the bins of the models that they use."""
    sizes = dict(zip(circuit.grid.names, values.tolist(), strict=True))

    def pruned(deck: _Deck) -> _Deck:
        geometry = Geometry.of(deck.card + deck.netlist, circuit.settings)
        unused = unused_bins(deck.outline, geometry, sizes)
        card, netlist = (
            tuple(each for each in part if each not in unused) for part in (deck.card, deck.netlist)
        )
        return replace(deck, card=card, netlist=netlist)

    corners = tuple(
        replace(pruned(corner), testbenches=tuple(map(pruned, corner.testbenches)))
        for corner in circuit.corners
    )
    return with_starts(replace(circuit, corners=corners), sizes)


def with_starts(circuit: Circuit, starts: Mapping[str, float]) -> Circuit:
    """With these parameters starting at these values. A new one is a further column of a design."""
    parameters = circuit.description.parameters | {
        name: Parameter(low=value, high=2 * value, step=value, start=value)
        for name, value in starts.items()
    }
    description = circuit.description.model_copy(update={"parameters": parameters})
    return replace(circuit, description=description)
