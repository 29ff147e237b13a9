"""The search that takes over from a policy: to meet a target that it missed, or to spend margin."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from orchestrator_circuits.circuit import Circuit, Designs, Floats
from orchestrator_circuits.margins import shortfall
from orchestrator_circuits.search import breed, scatter
from orchestrator_circuits.simulator import Bench, Results

GUARD = 1e-3
"""The share of each target that the search keeps in hand, as simulators differ a little."""
_SURVIVORS = 12
_PATIENCE = 15

Cost = Callable[[Floats, Results], Floats]
"""What to lower, from a batch of designs in SI units and their results."""


@dataclass(frozen=True)
class Found:
    design: Designs
    met: bool
    simulations: int
    is_local: bool
    """Whether it descends from the design that the search was given."""


def refine(
    circuit: Circuit,
    bench: Bench,
    targets: Floats,
    start: Designs,
    budget: int,
    cost: Cost | None = None,
) -> Found:
    """Breed from `start`, and afresh from random designs whenever that stalls.

    Without a `cost` it stops at the first design that meets the targets. With one it spends the
    whole budget. It never returns a worse design than `start`.
    """
    grid, rng = circuit.grid, np.random.default_rng(0)
    guarded = targets + GUARD * np.abs(targets) * circuit.signs
    brood = int(np.clip(budget // 100, 16, 256))

    def rank(designs: Designs) -> Floats:
        """A row per design. Rows compare from the left, and less is better."""
        values = grid.values(designs)
        results = bench.simulate(values)
        misses = [shortfall(results.specs, aim, circuit.signs) for aim in (targets, guarded)]
        price = cost(values, results) if cost else np.zeros(len(designs))
        return np.column_stack([*misses, np.nan_to_num(price, nan=np.inf)])

    designs, ranks = start[None], rank(start[None])
    best, best_rank, is_local = start, tuple(ranks[0]), True
    spent, stalled, restarted = 1, 0, False
    while spent < budget and (cost or best_rank[1] > 0):
        if stalled < _PATIENCE:
            children = breed(grid, rng, rng.choice(designs, min(brood, budget - spent)))
        else:
            children = scatter(grid, rng, min(4 * brood, budget - spent))
            designs, ranks, restarted = designs[:0], ranks[:0], True
        leader = tuple(ranks[0]) if len(ranks) else (np.inf,)
        spent += len(children)
        ranks = np.concatenate([ranks, rank(children)])
        designs, distinct = np.unique(np.concatenate([designs, children]), True, axis=0)
        order = np.lexsort(ranks[distinct].T[::-1])[:_SURVIVORS]
        designs, ranks = designs[order], ranks[distinct][order]
        stalled = 0 if tuple(ranks[0]) < leader else stalled + 1
        if tuple(ranks[0]) < best_rank:
            best, best_rank, is_local = designs[0], tuple(ranks[0]), not restarted
    return Found(best, bool(best_rank[0] == 0), spent, is_local)
