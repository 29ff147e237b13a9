"""Wrappers around a bench: one counts its simulations, and one rations the slow testbenches."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import numpy as np

from orchestrator_circuits.circuit.circuit import Circuit, Floats
from orchestrator_circuits.circuit.simulator import Bench, Complexes, Results
from orchestrator_circuits.size.refine import PENALTY, Cost
from orchestrator_circuits.specs.margins import shortfall

SCREENED = 12
"""Of this many designs that the tables simulate, one goes on to the testbenches."""
_MEMORY, _RIDGE = 3, 1e-3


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
    """Measures every design on the fast `bench`, and only a few on the slow testbenches.

    Those few are the most promising designs that meet the built-in specs. The other designs get a
    linear estimate from what ngspice has measured, which guides the search but is never a pass.
    """

    circuit: Circuit
    targets: Floats
    cost: Cost | None
    testbenches: Sequence[Bench]
    """One for each thread."""
    budget: int
    _features: list[Floats] = field(default_factory=list)
    _measured: list[Floats] = field(default_factory=list)

    def simulate(self, values: Floats) -> Results:
        circuit, results = self.circuit, self.bench.simulate(values)
        is_scripted = np.isin(circuit.specs, circuit.ngspice_only)
        targets, signs = self.targets[is_scripted], circuit.signs[is_scripted]
        features = np.log(np.abs(np.column_stack([values, results.specs])).clip(1e-30))
        guesses = self._guess(features, targets)
        merits = PENALTY * shortfall(guesses, targets, signs)
        merits += np.log(self.cost(values, results).clip(1e-30)) if self.cost else 0
        misses = shortfall(results.specs, self.targets[~is_scripted], circuit.signs[~is_scripted])
        passing = np.flatnonzero(misses == 0)
        count = max(len(values) // SCREENED, 1) if np.isfinite(guesses).any() else len(values)
        rows = passing[np.argsort(merits[passing], kind="stable")][: min(count, self.budget)]

        specs = np.empty((len(values), len(is_scripted)))
        specs[:, ~is_scripted] = results.specs
        just_short = targets * signs - 1e-6 * np.abs(targets)
        specs[:, is_scripted] = np.minimum(guesses * signs, just_short) * signs
        if len(rows):
            specs[np.ix_(rows, is_scripted)] = self._measure(values[rows], features[rows])
        return replace(results, specs=specs, corner_specs=())

    def _measure(self, values: Floats, features: Floats) -> Floats:
        self.budget -= len(values)
        shares = np.array_split(values, min(len(self.testbenches), len(values)))
        with ThreadPoolExecutor(len(shares)) as pool:
            parts = pool.map(lambda one, share: one.simulate(share).specs, self.testbenches, shares)
            specs = np.concatenate(list(parts))
        is_known = np.isfinite(specs).all(axis=1)
        self._features += list(features[is_known])
        self._measured += list(specs[is_known])
        return specs

    def _guess(self, features: Floats, targets: Floats) -> Floats:
        """By ridge regression on the latest designs. NaN until there are enough of them."""
        width = features.shape[1]
        if len(self._measured) < width:
            return np.full((len(features), len(targets)), np.nan)
        known = np.array(self._features[-_MEMORY * width :])
        # arcsinh acts as a logarithm near the target, and also takes zero and negative values.
        unit = np.abs(targets) / 100
        levels = np.arcsinh(np.array(self._measured[-len(known) :]) / unit)
        middle, level = known.mean(axis=0), levels.mean(axis=0)
        centred = known - middle
        squares = centred.T @ centred
        ridge = (_RIDGE * np.trace(squares) / width + 1e-12) * np.eye(width)
        slopes = np.linalg.solve(squares + ridge, centred.T @ (levels - level))
        return np.asarray(unit * np.sinh((level + (features - middle) @ slopes).clip(-50, 50)))
