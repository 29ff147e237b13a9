"""What `size` knows of its design so far."""

from collections import Counter
from dataclasses import dataclass, field

from orchestrator_circuits.circuit.circuit import Circuit, Designs, Floats
from orchestrator_circuits.circuit.simulator import Complexes, Results
from orchestrator_circuits.specs.margins import shortfall


@dataclass
class Sizing:
    circuit: Circuit
    targets: Floats
    design: Designs
    results: Results = field(init=False)
    """What the last simulator said of the design."""
    story: list[str] = field(default_factory=list)
    """How it came about, a sentence a step."""
    doubt: str | None = None
    """Why ngspice has not checked it, if it has not."""
    counts: Counter[str] = field(default_factory=Counter)
    """The designs that each simulator has measured, by its name."""
    response: tuple[Floats, Complexes] | None = None
    """For the Bode plot."""

    @property
    def values(self) -> Floats:
        return self.circuit.grid.values(self.design)

    @property
    def miss(self) -> float:
        return float(shortfall(self.results.specs[0], self.targets, self.circuit.signs))


def met_or_missed(is_met: bool) -> str:
    return "met" if is_met else "missed"


def simulations(count: float) -> str:
    return f"{count:,.0f} simulation{'' if count == 1 else 's'}"
