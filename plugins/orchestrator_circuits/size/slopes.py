"""Each spec's deviation under mismatch: from the tables if they model it, else from ngspice."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from orchestrator_circuits.circuit.circuit import Circuit, Floats
from orchestrator_circuits.circuit.one_design import for_design
from orchestrator_circuits.spice.elements import NeedsNgspiceError
from orchestrator_circuits.spice.nudges import with_nudges
from orchestrator_circuits.variation.benches import deviations_on_ngspice
from orchestrator_circuits.variation.spread import variances

if TYPE_CHECKING:
    from orchestrator_circuits.table.mismatch import MismatchBench

_BUDGET_FACTOR = 3
"""A search for yield takes this many times the simulations of a nominal one. Most are cheaper."""
_LEAST_SHARE = 5
"""On the tables, a search for yield tries at least a nominal one's designs divided by this."""


class Slopes:
    def __init__(
        self, circuit: Circuit, random: Circuit, is_fast: bool, counts: Counter[str]
    ) -> None:
        """`random` is the circuit with its mismatch on. `is_fast` says to try the tables."""
        self._circuit, self._counts, self.is_fast = circuit, counts, is_fast
        self._random = random.without(set(random.specs) - set(circuit.specs))
        self._corners: list[int] = []
        self._tables: list[MismatchBench] = []
        start = for_design(random.at(0), random.grid.values(random.grid.start))
        self._sources = len(with_nudges(start.statements).owners)

    def add(self, corners: Sequence[int]) -> list[str]:
        """Add corners. Returns a note for the user if the search must fall back to ngspice."""
        self._corners += corners
        if not self.is_fast:
            return []
        from orchestrator_circuits.table.mismatch import MismatchBench

        try:
            self._tables += [
                MismatchBench(self._circuit.at(x), self._random.at(x)) for x in corners
            ]
        except NeedsNgspiceError as error:
            self.is_fast = False
            return [f"The search for yield runs on ngspice, which is slow, because: {error}"]
        self._sources = len(self._tables[0].owners)
        return []

    def designs_for(self, simulations: int) -> int:
        """How many a search for yield may try, where a nominal one has these simulations."""
        designs = _BUDGET_FACTOR * simulations // (1 + 2 * self._sources)
        return max(designs, simulations // _LEAST_SHARE) if self.is_fast else designs

    def __call__(self, values: Floats) -> Floats:
        """`[design, corner, spec]`."""
        self._counts["table" if self.is_fast else "ngspice"] += 2 * self._sources * len(values)
        if not self.is_fast:
            return deviations_on_ngspice(self._random.at(*self._corners), values)
        parts = (variances(self._circuit, *each.nudged(values)) for each in self._tables)
        return np.stack([np.sqrt(each.sum(axis=1)) for each in parts], axis=1)
