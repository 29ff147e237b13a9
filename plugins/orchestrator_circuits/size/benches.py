"""Benches that `size` puts around others."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from orchestrator_circuits.circuit import Circuit, Floats
from orchestrator_circuits.margins import shortfall
from orchestrator_circuits.simulator import Bench, Complexes, Results


@dataclass
class _Around:
    bench: Bench

    def response(self, values: Floats) -> tuple[Floats, Complexes]:
        return self.bench.response(values)

    def close(self) -> None:
        """Whoever opened the bench closes it."""


@dataclass
class Counted(_Around):
    counts: Counter[str]
    name: str

    def simulate(self, values: Floats) -> Results:
        self.counts[self.name] += len(values)
        return self.bench.simulate(values)


@dataclass
class Screened(_Around):
    """Its `bench` has the built-in specs. Only a design that meets those goes to the testbenches.

    The others, and all once the budget is spent, have NaN for the testbenches' specs.
    """

    circuit: Circuit
    targets: Floats
    testbenches: Sequence[Bench]
    """One for each thread."""
    budget: int

    def simulate(self, values: Floats) -> Results:
        circuit, results = self.circuit, self.bench.simulate(values)
        is_scripted = np.isin(circuit.specs, circuit.ngspice_only)
        specs = np.full((len(values), len(is_scripted)), np.nan)
        specs[:, ~is_scripted] = results.specs
        misses = shortfall(results.specs, self.targets[~is_scripted], circuit.signs[~is_scripted])
        if len(rows := np.flatnonzero(misses == 0)[: self.budget]):
            self.budget -= len(rows)
            shares = np.array_split(values[rows], min(len(self.testbenches), len(rows)))
            with ThreadPoolExecutor(len(shares)) as pool:
                parts = pool.map(
                    lambda one, share: one.simulate(share).specs, self.testbenches, shares
                )
                specs[np.ix_(rows, is_scripted)] = np.concatenate(list(parts))
        return replace(results, specs=specs, corner_specs=())
