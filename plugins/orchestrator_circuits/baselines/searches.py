"""Searches that size one case from nothing, for a policy to be compared with.

Each works in a unit cube that spans the parameters' logarithms, as the policy's moves do, and
lowers the shortfall that the policy is rewarded by. Their settings were tuned on validation cases.
"""

from collections.abc import Callable

import numpy as np

from orchestrator_circuits.circuit.circuit import Circuit, Designs, Floats
from orchestrator_circuits.circuit.simulator import Bench
from orchestrator_circuits.specs.margins import shortfall
from orchestrator_circuits.specs.search import cma_strategy

_RANDOM_BATCH = 250
_GA_POPULATION, _GA_CHILDREN, _GA_PATIENCE = 20, 30, 400
_GA_CROSSOVER_ETA, _GA_MUTATION_ETA = 15.0, 5.0
_CMA_SIGMA, _CMA_PATIENCE = 0.25, 250
_PROGRESS = 0.98
"""A shortfall must fall below this share of the attempt's least to count as progress."""


class Trial:
    """One case. Designs count as if simulated one by one, up to the first that meets the target."""

    def __init__(self, circuit: Circuit, bench: Bench, targets: Floats, budget: int) -> None:
        self._circuit, self._bench, self._targets, self._budget = circuit, bench, targets, budget
        self.width = len(circuit.grid.names)
        self.simulations, self.least = 0, np.inf
        self.begin_attempt()

    @property
    def over(self) -> bool:
        return self.least == 0 or self.simulations >= self._budget

    def begin_attempt(self) -> None:
        self._mark, self._marked_at = np.inf, self.simulations

    def goes_on(self, patience: int) -> bool:
        """Whether this attempt has made progress within the last `patience` simulations."""
        return not self.over and self.simulations - self._marked_at < patience

    def designs(self, points: Floats) -> Designs:
        """A subclass may lay the cube over the grid in another way."""
        return self._circuit.grid.at_shares(points)

    def __call__(self, points: Floats) -> Floats:
        """The shortfall of the design at each point."""
        specs = self._bench.simulate(self._circuit.grid.values(self.designs(points))).specs
        misses = shortfall(specs, self._targets, self._circuit.signs)
        counted = misses[: self._budget - self.simulations]
        if counted.min() == 0:
            counted = counted[: counted.argmin() + 1]
        self.simulations += len(counted)
        self.least = min(self.least, counted.min())
        if counted.min() < _PROGRESS * self._mark:
            self._mark, self._marked_at = counted.min(), self.simulations
        return misses


def random_search(trial: Trial, rng: np.random.Generator) -> None:
    trial(rng.random((_RANDOM_BATCH, trial.width)))


def genetic_algorithm(trial: Trial, rng: np.random.Generator) -> None:
    """pymoo's: tournaments, simulated binary crossover, polynomial mutation, the best survive."""
    from pymoo.algorithms.soo.nonconvex.ga import GA
    from pymoo.config import Config
    from pymoo.core.problem import Problem
    from pymoo.core.termination import NoTermination
    from pymoo.operators.crossover.sbx import SBX
    from pymoo.operators.mutation.pm import PM

    Config.warnings["not_compiled"] = False
    search = GA(
        pop_size=_GA_POPULATION,
        n_offsprings=_GA_CHILDREN,
        crossover=SBX(eta=_GA_CROSSOVER_ETA),
        mutation=PM(eta=_GA_MUTATION_ETA),
    )
    problem = Problem(n_var=trial.width, n_obj=1, xl=0.0, xu=1.0)
    search.setup(problem, termination=NoTermination(), seed=int(rng.integers(2**31)))
    # It has no children to offer once all of them would be copies.
    while trial.goes_on(_GA_PATIENCE) and (children := search.ask()) is not None:
        children.set("F", trial(children.get("X"))[:, None])
        search.tell(infills=children)


def cma_es(trial: Trial, rng: np.random.Generator) -> None:
    """Hansen's `cma`, from the middle of the cube at first and from anywhere after that."""
    # `cma` needs two dimensions, so a single parameter gets a second one that is ignored.
    width = max(trial.width, 2)
    start = rng.random(width) if trial.simulations else np.full(width, 0.5)
    with cma_strategy(start, _CMA_SIGMA, rng, bounds=[0, 1]) as search:
        while trial.goes_on(_CMA_PATIENCE):
            points = search.ask()
            search.tell(points, trial(np.array(points)[:, : trial.width]).tolist())


SEARCHES: dict[str, Callable[[Trial, np.random.Generator], None]] = {
    "random_search": random_search,
    "genetic_algorithm": genetic_algorithm,
    "cma_es": cma_es,
}
"""Each makes one attempt, and returns when it stalls."""


def pursue(name: str, trial: Trial, rng: np.random.Generator) -> None:
    """Start the search again and again, until the case is met or the budget is spent."""
    while not trial.over:
        trial.begin_attempt()
        SEARCHES[name](trial, rng)
