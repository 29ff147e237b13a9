"""The search for a design: to meet a target, and then to spend what margin is left."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from orchestrator_circuits.circuit.circuit import Circuit, Designs, Floats
from orchestrator_circuits.circuit.simulator import Bench, Results
from orchestrator_circuits.specs.margins import shortfall
from orchestrator_circuits.specs.search import breed, cma_strategy

GUARD = 1e-3
"""The search aims this share inside each target, as simulators differ a little."""
DAMPING = 0.15
"""The least damping ratio of any pole. A design that is only just stable would ring for long."""
_SURVIVORS, _PATIENCE = 12, 15
CLOSE, NEAR, FAR = 0.01, 0.1, 0.25
"""The spread of a first generation, as a share of each parameter's range in logarithms."""
PENALTY = 4.0
"""The weight of a missed spec in a design's merit, where the logarithm of the cost weighs 1."""
_UNMEASURED = 3.0
_POLISH = 0.1
"""The share of the budget that is kept for steps along the grid, which CMA-ES is poor at."""
_PROGRESS = 0.01
_SIGNED = ("phase_margin", "voltage", "meas", "saturation")

Cost = Callable[[Floats, Results], Floats]
"""What to lower, from a batch of designs in SI units and their results."""


@dataclass(frozen=True)
class Found:
    design: Designs
    met: bool
    simulations: int
    is_local: bool
    """Whether it descends from the design that the search was given."""
    trail: list[Designs]
    """Each design that met the targets and was the best so far."""


def refine(
    circuit: Circuit,
    bench: Bench,
    targets: Floats,
    start: Designs,
    budget: int,
    cost: Cost | None = None,
    spread: float = NEAR,
    rng: np.random.Generator | None = None,
) -> Found:
    """Run CMA-ES from `start`, and afresh from a random design whenever that stalls.

    Without a `cost` it stops at the first design that meets the targets. With one it spends the
    whole budget. It never returns a worse design than `start`.
    """
    search = _Search(circuit, bench, targets, budget, cost, rng or np.random.default_rng(0))
    search.rank(start[None])
    polish = int(_POLISH * budget)
    while search.goes_on(polish):
        search.adapt(start, spread, polish)
        search.polish(_PATIENCE)
        search.is_local = False
        start, spread = search.anywhere(), FAR
    search.polish(budget)
    is_met = search.best_rank[0] == 0
    return Found(search.best, is_met, search.spent, search.is_best_local, search.trail)


class _Search:
    def __init__(
        self,
        circuit: Circuit,
        bench: Bench,
        targets: Floats,
        budget: int,
        cost: Cost | None,
        rng: np.random.Generator,
    ) -> None:
        self._circuit, self._bench, self._cost, self._budget = circuit, bench, cost, budget
        self._targets = targets
        self._guarded = targets + GUARD * scales(circuit, targets) * circuit.signs
        self._rng = rng
        self._brood = int(np.clip(budget // 400, 16, 128))
        self.trail: list[Designs] = []
        self.spent, self.is_local, self.is_best_local = 0, True, True
        self.best, self.best_rank = circuit.grid.start, (np.inf, np.inf, np.inf)

    def goes_on(self, reserve: int = 0) -> bool:
        is_done = self._cost is None and self.best_rank[1] == 0
        return self.spent < self._budget - reserve and not is_done

    def rank(self, designs: Designs) -> tuple[Floats, Floats]:
        """For each design, a sort key (shortfall, guarded miss, cost), and a merit for CMA-ES."""
        circuit, values = self._circuit, self._circuit.grid.values(designs)
        results = self._bench.simulate(values)
        self.spent += len(designs)
        misses = _misses(circuit, results, self._guarded)
        price = np.ones(len(designs)) if self._cost is None else self._cost(values, results)
        price = np.nan_to_num(price, nan=np.inf)
        missed = shortfall(results.specs, self._targets, circuit.signs)
        ranks = np.column_stack([missed, misses, price])
        if tuple(ranks[leader := np.lexsort(ranks.T[::-1])[0]]) < self.best_rank:
            self.best, self.best_rank = designs[leader], tuple(ranks[leader])
            self.is_best_local = self.is_local
            self.trail += [self.best] if self.best_rank[0] == 0 else []
        # Put a floor under the cost, or a failing design that costs next to nothing would win.
        least = self.best_rank[2] / 4 if self.best_rank[0] == 0 else 1e-30
        return ranks, PENALTY * misses + np.log(price.clip(max(least, 1e-30), 1e3))

    def anywhere(self) -> Designs:
        grid = self._circuit.grid
        return grid.at_shares(self._rng.uniform(0.25, 0.75, len(grid.names)))

    def adapt(self, start: Designs, spread: float, reserve: int) -> None:
        """One run of Hansen's CMA-ES over the logarithms of the sizes, until it stalls."""
        grid, rng = self._circuit.grid, self._rng
        width = len(grid.names)
        # `cma` needs two dimensions, so a single parameter gets a second one that is ignored.
        middle = np.resize(grid.shares(start), max(width, 2))
        mark, stalled = np.inf, 0
        with cma_strategy(middle, spread, rng, popsize=self._brood) as strategy:
            while self.goes_on(reserve) and stalled < _PATIENCE + width:
                points = np.array(asked := strategy.ask())[: self._budget - self.spent, :width]
                inside = points.clip(0, 1)
                merits = self.rank(grid.at_shares(inside))[1]
                if len(points) == len(asked):
                    outside = ((points - inside) ** 2).sum(axis=1)
                    strategy.tell(asked, (merits + PENALTY * outside).tolist())
                # Progress is read from the lower quartile, as a generation's best is partly luck.
                typical = float(np.quantile(merits, 0.25))
                mark, stalled = (typical, 0) if typical < mark - _PROGRESS else (mark, stalled + 1)

    def polish(self, patience: int) -> None:
        """Breed from the best design, until that many generations have not bettered it."""
        grid, rng, was_local = self._circuit.grid, self._rng, self.is_local
        designs, ranks, stalled = self.best[None], np.array([self.best_rank]), 0
        self.is_local = self.is_best_local
        while self.goes_on() and stalled < patience:
            count, before = min(self._brood, self._budget - self.spent), self.best_rank
            children = breed(grid, rng, rng.choice(designs, count))
            ranks = np.concatenate([ranks, self.rank(children)[0]])
            designs, distinct = np.unique(np.concatenate([designs, children]), True, axis=0)
            order = np.lexsort(ranks[distinct].T[::-1])[:_SURVIVORS]
            designs, ranks = designs[order], ranks[distinct][order]
            is_better = np.less(self.best_rank, np.multiply(before, 1 - _PROGRESS)).any()
            stalled = 0 if is_better else stalled + 1
        self.is_local = was_local


def scales(circuit: Circuit, targets: Floats) -> Floats:
    """What each miss is divided by: the target, or the width of its range if that is less."""
    names = np.array([each.quantity for each in circuit.description.specs.values()])
    widths = np.where(names[:, None] == names, np.abs(targets[:, None] - targets), 0).max(axis=1)
    return np.where(widths > 0, np.minimum(widths, np.abs(targets)), np.abs(targets))


def _misses(circuit: Circuit, results: Results, targets: Floats) -> Floats:
    """Like the shortfall, but it still grows for a gain that is 60 dB short, and with ringing."""
    sizes = np.abs(targets)
    with np.errstate(all="ignore"):
        straight = (targets - results.specs) / scales(circuit, targets)
        logarithmic = np.log(sizes / np.abs(results.specs).clip(1e-9 * sizes))
    is_signed = np.array([each.measure in _SIGNED for each in circuit.description.specs.values()])
    gaps = np.where(is_signed, np.arcsinh(straight), logarithmic) * circuit.signs
    misses = np.where(np.isnan(gaps), _UNMEASURED, gaps.clip(0)).sum(axis=1)
    if results.damping is not None:
        misses += np.nan_to_num(DAMPING - results.damping).clip(0)
    # With no operating point nothing is measured, which is worse than any poor value.
    return np.asarray(misses + 10 * _UNMEASURED * np.isnan(gaps).all(axis=1))
