"""Evolutionary searches that the spec sets and the baseline rest on. The agent sees none of it."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestrator_circuits.circuit.circuit import Circuit, Designs, Flags, Floats, Grid
from orchestrator_circuits.circuit.description import Slack, Span
from orchestrator_circuits.circuit.simulator import Bench
from orchestrator_circuits.specs.margins import shortfall

_GENERATIONS, _LARGEST_GENERATION = 80, 25_000
_CELLS = 2**21
_INDEX_BITS = 32
_EMPTY = np.iinfo(np.int64).max


@contextmanager
def cma_strategy(
    start: Floats, spread: float, rng: np.random.Generator, **options: Any
) -> Iterator[Any]:
    """Hansen's CMA-ES, silent, and with `rng` as its only source of randomness."""
    import cma

    options |= {"randn": lambda *shape: rng.standard_normal(shape), "seed": np.nan}
    options |= {"signals_filename": "", "verbose": -9}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of flat fitness, which a grid always has
        yield cma.CMAEvolutionStrategy(start, spread, options)


def scatter(grid: Grid, rng: np.random.Generator, count: int) -> Designs:
    """Designs spread evenly in the logarithm of each parameter."""
    return grid.nearest(rng.uniform(grid.log_low, grid.log_high, (count, len(grid.names))))


def breed(grid: Grid, rng: np.random.Generator, parents: Designs) -> Designs:
    """A child of each parent, moved in logarithms, where good designs lie along straight ridges."""
    logs = grid.logs(parents)
    count, width = logs.shape

    def spread(least: float, most: float) -> Floats:
        return np.exp(rng.uniform(np.log(least), np.log(most), (count, 1)))

    def chance(probability: float, columns: int = width) -> Flags:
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
        varying = sum(isinstance(rule, Span) and rule.low != rule.high for rule in rules)
        fractions = np.linspace(0, 1, round(count ** (1 / max(varying, 1))))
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

    def distances(self, specs: Floats) -> Floats:
        """Each row's shortfall against the easiest cell."""
        axes, signs = list(self._edges), self._signs[list(self._edges)]
        easiest = np.array([edges[0] for edges in self._edges.values()]) * signs
        return shortfall(specs[:, axes], easiest, signs)

    def offer(self, specs: Floats, keys: NDArray[np.int64]) -> None:
        places = self.places(specs)
        useful = (places >= 0).all(axis=0) & ~np.isnan(specs).any(axis=1)
        np.minimum.at(self.least, tuple(places[:, useful]), keys[useful])
        for axis in range(self.least.ndim):
            hardest_first = np.flip(self.least, axis)
            np.minimum.accumulate(hardest_first, axis=axis, out=hardest_first)


def search_budget(circuit: Circuit) -> int:
    """The designs that one search tries. Corners make each dearer, so there are fewer."""
    return int(circuit.description.search_budget / len(circuit.corners) ** 0.5)


def find_frontier(
    circuit: Circuit, bench: Bench, set_name: str, budget: int | None = None, seed: int = 0
) -> Designs:
    """The designs that need least of the set's `times_least` spec, anywhere in the other specs.

    Each generation breeds the cheapest designs of cells picked at random.
    """
    grid, rng = circuit.grid, np.random.default_rng(seed)
    budget = budget or search_budget(circuit)
    size = min(search_budget(circuit) // _GENERATIONS, _LARGEST_GENERATION)
    cells = Cells(circuit, set_name, _CELLS * size // _LARGEST_GENERATION)
    tried = np.empty((budget, len(grid.names)), np.int16)
    parents = tried[:0].astype(np.int64)
    for first in range(0, budget, size):
        count = min(size, budget - first)
        explore = first < 4 * size
        designs = scatter(grid, rng, count) if explore else breed(grid, rng, parents[:count])
        tried[first : first + count] = designs
        specs = bench.simulate(grid.values(designs)).specs
        # The bits of a positive float sort as it does, so a least key also names its design.
        costs = specs[:, cells.cost].clip(0).astype(np.float32).view(np.int32).astype(np.int64)
        cells.offer(specs, costs << _INDEX_BITS | np.arange(first, first + count))
        picked = rng.choice(cells.least.ravel(), 4 * size)
        if (picked := picked[picked != _EMPTY]).size:
            parents = tried[np.resize(picked, size) % 2**_INDEX_BITS].astype(np.int64)
        else:  # Nothing serves a cell yet, so go on from what comes nearest.
            nearest = np.argsort(cells.distances(specs))[: max(size // 50, 1)]
            parents = designs[np.resize(nearest, size)]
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
    generations: int,
    survivors: int,
) -> Designs:
    """The design of highest `merit` that is found by breeding the best of `candidates`."""
    rng = np.random.default_rng(0)
    designs, merits = candidates, merit(candidates)
    for _ in range(generations):
        designs, distinct = np.unique(designs, axis=0, return_index=True)
        best = np.argsort(-merits[distinct], kind="stable")[:survivors]
        children = breed(grid, rng, designs[best].repeat(20, axis=0))
        designs = np.concatenate([designs[best], children])
        merits = np.concatenate([merits[distinct][best], merit(children)])
    winner: Designs = designs[merits.argmax()]
    return winner
