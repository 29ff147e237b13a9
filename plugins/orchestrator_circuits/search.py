"""Evolutionary searches that the spec sets and the baseline rest on. The agent sees none of it."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from orchestrator_circuits.circuit import Circuit, Designs, Floats, Grid, Slack, Span
from orchestrator_circuits.simulator import Bench

FRONTIER_BUDGET = 2_000_000
"""Simulations for one frontier."""
_GENERATION = 25_000
_CELLS = 2**21
_INDEX_BITS = 32
_EMPTY = np.iinfo(np.int64).max


def scatter(grid: Grid, rng: np.random.Generator, count: int) -> Designs:
    """Designs spread evenly in the logarithm of each parameter."""
    return grid.nearest(rng.uniform(grid.log_low, grid.log_high, (count, len(grid.names))))


def breed(grid: Grid, rng: np.random.Generator, parents: Designs) -> Designs:
    """A child of each parent, moved in logarithms, where good designs lie along straight ridges."""
    logs = grid.logs(parents)
    count, width = logs.shape

    def spread(least: float, most: float) -> Floats:
        return np.exp(rng.uniform(np.log(least), np.log(most), (count, 1)))

    def chance(probability: float, columns: int = width) -> NDArray[np.bool_]:
        return rng.random((count, columns)) < probability

    # Towards or away from another parent; a few parameters alone; a few by one common factor.
    along = (rng.permutation(logs) - logs) * spread(0.02, 1) * rng.normal(size=(count, 1))
    alone = rng.normal(size=logs.shape) * spread(0.02, 0.6) * chance(0.3)
    together = rng.normal(size=(count, 1)) * spread(0.05, 1) * chance(0.5)
    children = grid.nearest(logs + along * chance(0.5, 1) + alone + together * chance(0.3, 1))
    # Near the bottom of a grid one step is a large factor, which rounding would never take.
    nudges = rng.choice([-1, 1], logs.shape) * chance(0.08)
    bred: Designs = np.clip(children + nudges, 0, grid.last)
    return bred


class Cells:
    """A grid over the spans of a set. A design serves each cell that asks no more than it gives."""

    def __init__(self, circuit: Circuit, set_name: str, count: int) -> None:
        rules = [circuit.description.sets[set_name][name] for name in circuit.specs]
        self.cost = next(column for column, rule in enumerate(rules) if isinstance(rule, Slack))
        self._signs = circuit.signs
        fractions = np.linspace(0, 1, round(count ** (1 / (len(rules) - 1))))
        self._edges = {
            column: np.unique(circuit.signs[column] * at_fraction(rule, fractions))
            for column, rule in enumerate(rules)
            if isinstance(rule, Span)
        }
        self.least = np.full([len(edges) for edges in self._edges.values()], _EMPTY)
        """The least key of the designs that serve each cell."""

    def places(self, specs: Floats) -> NDArray[np.int64]:
        """The hardest cell that each row serves, as a row per axis; -1 if it is below the span."""
        signed = specs * self._signs
        return np.array(
            [
                edges.searchsorted(signed[:, axis], "right") - 1
                for axis, edges in self._edges.items()
            ]
        )

    def offer(self, specs: Floats, keys: NDArray[np.int64]) -> None:
        places = self.places(specs)
        useful = (places >= 0).all(axis=0) & ~np.isnan(specs).any(axis=1)
        np.minimum.at(self.least, tuple(places[:, useful]), keys[useful])
        for axis in range(self.least.ndim):
            hardest_first = np.flip(self.least, axis)
            np.minimum.accumulate(hardest_first, axis=axis, out=hardest_first)


def find_frontier(
    circuit: Circuit, bench: Bench, set_name: str, budget: int = FRONTIER_BUDGET, seed: int = 0
) -> Designs:
    """The designs that need least of the set's `times_least` spec, anywhere in the other specs.

    Each generation breeds the cheapest designs of cells picked at random.
    """
    grid, rng = circuit.grid, np.random.default_rng(seed)
    cells = Cells(circuit, set_name, _CELLS)
    tried = np.empty((budget, len(grid.names)), np.int16)
    parents = tried[:0].astype(np.int64)
    for first in range(0, budget, _GENERATION):
        count = min(_GENERATION, budget - first)
        explore = len(parents) == 0 or first < 4 * _GENERATION
        designs = scatter(grid, rng, count) if explore else breed(grid, rng, parents[:count])
        tried[first : first + count] = designs
        specs = bench.simulate(grid.values(designs)).specs
        # The bits of a positive float sort as it does, so a least key also names its design.
        costs = specs[:, cells.cost].clip(0).astype(np.float32).view(np.int32).astype(np.int64)
        cells.offer(specs, costs << _INDEX_BITS | np.arange(first, first + count))
        picked = rng.choice(cells.least.ravel(), 4 * _GENERATION)
        if (picked := picked[picked != _EMPTY]).size:
            parents = tried[np.resize(picked, _GENERATION) % 2**_INDEX_BITS].astype(np.int64)
    winners = np.unique(cells.least[cells.least != _EMPTY]) % 2**_INDEX_BITS
    return np.unique(tried[winners], axis=0).astype(np.int64)


def at_fraction(span: Span, fractions: Floats) -> Floats:
    """The values that lie at `fractions` of the way through a span, on its own scale."""
    if span.log:
        return span.low * np.power(span.high / span.low, fractions)
    return span.low + (span.high - span.low) * fractions


def maximise(
    grid: Grid,
    merit: Callable[[Designs], Floats],
    candidates: Designs,
    generations: int = 40,
    survivors: int = 100,
    seed: int = 0,
) -> Designs:
    """The design of highest `merit` that is found by breeding the best of `candidates`."""
    rng = np.random.default_rng(seed)
    designs, merits = candidates, merit(candidates)
    for _ in range(generations):
        designs, distinct = np.unique(designs, axis=0, return_index=True)
        best = np.argsort(-merits[distinct], kind="stable")[:survivors]
        children = breed(grid, rng, designs[best].repeat(20, axis=0))
        designs = np.concatenate([designs[best], children])
        merits = np.concatenate([merits[distinct][best], merit(children)])
    winner: Designs = designs[merits.argmax()]
    return winner
