"""What is known of a design: while `size` looks for it, and when it is shown."""

import logging
from collections import Counter
from dataclasses import dataclass, field

from orchestrator import UserError
from orchestrator.toolkit.support import warn_once
from orchestrator_circuits.circuit.circuit import Circuit, Designs, Floats
from orchestrator_circuits.circuit.simulator import Complexes, Results
from orchestrator_circuits.ngspice.inspection import Inspection, inspect
from orchestrator_circuits.specs.margins import shortfall
from orchestrator_circuits.variation.draws import Draws, YieldGoal

_log = logging.getLogger(__name__)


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
    """Why it is not verified, even if it seems to meet the spec."""
    counts: Counter[str] = field(default_factory=Counter)
    """The designs that each simulator has measured, by its name."""
    response: tuple[Floats, dict[str, Complexes]] | None = None
    """For the Bode plot: the frequencies, and the output at each corner of the search."""
    goal: YieldGoal | None = None
    draws: Draws | None = None
    """The random draws of the final design."""
    inspection: Inspection | None = None

    @property
    def values(self) -> Floats:
        return self.circuit.grid.values(self.design)

    @property
    def miss(self) -> float:
        return float(shortfall(self.results.specs[0], self.targets, self.circuit.signs))

    @property
    def misses_yield(self) -> bool:
        """Whether the draws do not verify the yield or, if too few were asked for, refute it."""
        if not (self.goal and self.draws):
            return False
        low, high = self.draws.interval
        return (low if self.goal.count >= self.goal.least_count else high) < self.goal.wanted

    @property
    def is_verified(self) -> bool:
        least_yield = self.draws.interval[0] if self.draws else 0
        return not (self.miss or self.doubt or (self.goal and least_yield < self.goal.wanted))

    def inspect(self, with_waves: bool) -> None:
        """The design is worth showing even if ngspice cannot look inside it."""
        try:
            self.inspection = inspect(self.circuit, self.values, with_waves)
        except UserError as error:
            warn_once(_log, f"No operating points are shown, because: {error}")


def met_or_missed(is_met: bool) -> str:
    return "met" if is_met else "missed"


def simulations(count: float) -> str:
    return f"{count:,.0f} simulation{'' if count == 1 else 's'}"
