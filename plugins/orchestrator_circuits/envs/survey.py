"""Finds where a circuit's good designs lie, in place of a designer's hints.

It runs once, before training, on training targets. It shares nothing with the search that sets a
`times_least` spec, and what it hands on is a mean and a covariance per family, not designs.
"""

import logging
from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np

from orchestrator_circuits.circuit.cache import Arrays, cached
from orchestrator_circuits.circuit.circuit import Circuit, Designs, Floats
from orchestrator_circuits.circuit.simulator import Bench, CircuitSimulator
from orchestrator_circuits.envs.families import FORMAT, Families
from orchestrator_circuits.specs.search import breed
from orchestrator_circuits.specs.sets import first_meeting, quickest, training_targets

_DRAWN, _FIRST, _ADDED_A_FAMILY = 16_384, 2048, 20
"""Targets: in all, those that the search begins with, and those that it adds at a time."""
_GENERATIONS, _LARGEST_BROOD = 100, 5000
_REGIONS, _REGION_TARGETS = 32, 32
# Percent of the generations: random designs end, breeding by region ends, and targets are added.
_RANDOM_PERCENT, _REGIONS_PERCENT, _ADDING_PERCENTS = 5, 50, (60, 75)
_log = logging.getLogger(__name__)


class _Champions(NamedTuple):
    """For each target, the design whose least margin is greatest.

    Targets and specs are multiplied by their signs, so that more is better.
    """

    targets: Floats
    designs: Designs
    specs: Floats
    margins: Floats
    """As a share of the target."""

    @classmethod
    def unmet(cls, circuit: Circuit, targets: Floats) -> "_Champions":
        designs = np.tile(circuit.grid.start, (len(targets), 1))
        return cls(targets, designs, targets * np.nan, np.full(len(targets), -np.inf))

    def challenge(self, designs: Designs, specs: Floats) -> None:
        """Try every design for every target."""
        given, rows = specs.T.copy(), np.arange(len(self.targets))
        found = np.full(len(rows), -1)
        while len(rows):
            targets = self.targets[rows]
            to_beat = targets + (self.margins[rows, None] + 1e-9) * np.abs(targets)
            found = first_meeting(given, to_beat, found + 1)
            rows, targets, found = rows[found >= 0], targets[found >= 0], found[found >= 0]
            self.designs[rows], self.specs[rows] = designs[found], specs[found]
            self.margins[rows] = ((specs[found] - targets) / np.abs(targets)).min(axis=1)

    def hardest_first(self) -> "_Champions":
        order = np.argsort(self.margins, kind="stable")
        return _Champions._make(column[order] for column in self)


class _Regions:
    """Parts of the space of designs, each with champions of its own for a few targets.

    A kind of design that is poor until it is well tuned would otherwise never be bred. This is
    MAP-Elites (Mouret and Clune, 2015), with the cells around random points.
    """

    def __init__(self, circuit: Circuit, targets: Floats, rng: np.random.Generator) -> None:
        self._grid = circuit.grid
        self._centres = rng.random((_REGIONS, len(self._grid.names)))
        self._best = [_Champions.unmet(circuit, targets[:_REGION_TARGETS]) for _ in self._centres]

    def challenge(self, designs: Designs, specs: Floats) -> None:
        shares, centres = self._grid.shares(designs), self._centres
        nearest = ((centres**2).sum(axis=1) - 2 * shares @ centres.T).argmin(axis=1)
        for region, best in enumerate(self._best):
            best.challenge(designs[nearest == region], specs[nearest == region])

    def ranked(self) -> Designs:
        """The champions, from those nearest to the best of all regions for their target."""
        margins = np.array([best.margins for best in self._best])
        with np.errstate(invalid="ignore"):  # No design has been measured yet.
            lags = (margins.max(axis=0) - margins).ravel()
        designs: Designs = np.concatenate([best.designs for best in self._best])
        return designs[np.argsort(lags, kind="stable")[: max(np.isfinite(lags).sum(), 1)]]


def survey(
    circuit: Circuit, sets: Sequence[str], simulator: CircuitSimulator, budget: int, count: int
) -> Families:
    """`count` families, from `budget` simulations on the tables if they can take the circuit."""

    def search() -> Arrays:
        _log.info("Surveying the circuit's designs in %s simulations, once", f"{budget:,}")
        rest, bench, _ = quickest(circuit, simulator)
        with closing(bench):
            targets = training_targets(circuit, rest, sets, _DRAWN // len(sets))
            best = _evolve(rest, bench, targets * rest.signs, budget, _ADDED_A_FAMILY * count)
        families = Families.fit(rest, *best.hardest_first()[:2], count)
        return {key: np.array(values) for key, values in vars(families).items()}

    recipe = FORMAT, circuit.fingerprint, tuple(sets), budget, count
    arrays = cached("survey", recipe, search)
    mixture = arrays["weights"], arrays["centres"], arrays["covariances"]
    return Families(tuple(arrays["specs"].tolist()), *mixture, circuit.fingerprint)


def _evolve(circuit: Circuit, bench: Bench, targets: Floats, budget: int, added: int) -> _Champions:
    """Each target keeps its own champion, so a family that serves a few of them lives on beside
    one that serves most. Later the spare targets that are served worst are added."""
    grid, rng = circuit.grid, np.random.default_rng(1)
    first, spare = np.split(rng.permutation(targets), [_FIRST])
    best, regions = _Champions.unmet(circuit, first), _Regions(circuit, first, rng)
    brood = min(budget // _GENERATIONS, _LARGEST_BROOD)
    for generation in range(generations := budget // brood):
        if generation in (generations * percent // 100 for percent in _ADDING_PERCENTS):
            (others := _Champions.unmet(circuit, spare)).challenge(best.designs, best.specs)
            others = others.hardest_first()
            pairs, spare = zip(best, others, strict=True), others.targets[added:]
            best = _Champions._make(np.concatenate([old, new[:added]]) for old, new in pairs)
        is_early = 100 * generation < _REGIONS_PERCENT * generations
        if 100 * generation < _RANDOM_PERCENT * generations:
            # Good designs often have a size at its bound, so some draws land beyond.
            designs = grid.at_shares(rng.uniform(-0.1, 1.1, (brood, len(grid.names))))
        else:
            ranked = regions.ranked() if is_early else best.hardest_first().designs
            ranked = ranked[np.sort(np.unique(ranked, axis=0, return_index=True)[1])]
            places = rng.random(brood) ** (2 if is_early else 3)  # mostly near the front
            designs = breed(grid, rng, ranked[(len(ranked) * places).astype(int)])
        specs = bench.simulate(grid.values(designs)).specs * circuit.signs
        best.challenge(designs, specs)
        if is_early:
            regions.challenge(designs, specs)
    return best
