"""The one design that meets most of a set's targets."""

from collections.abc import Sequence
from contextlib import closing

import numba
import numpy as np

from orchestrator_circuits.circuit.cache import Arrays, cached
from orchestrator_circuits.circuit.circuit import Circuit, Designs, Floats
from orchestrator_circuits.circuit.simulator import CircuitSimulator
from orchestrator_circuits.specs.margins import shortfall
from orchestrator_circuits.specs.search import maximise, scatter, search_budget
from orchestrator_circuits.specs.sets import frontier, quickest, training_targets

_VERSION = 1
_CASES = 4000


def best_fixed_design(
    circuit: Circuit, set_names: Sequence[str], simulator: CircuitSimulator
) -> Designs:
    """By a search on the tables or, if they refuse the circuit, a shorter one on `simulator`."""

    def search() -> Arrays:
        rest, bench, fast = quickest(circuit, simulator)
        grid, signs = circuit.grid, rest.signs
        targets = training_targets(circuit, rest, set_names, _CASES // len(set_names))
        needed = np.ascontiguousarray((targets * signs).T)
        typical = np.median(targets, axis=0)

        def merit(designs: Designs) -> Floats:
            specs = bench.simulate(grid.values(designs)).specs
            met = _count_met(specs * signs, needed)
            # Among designs that meet none, the nearest leads the search towards one that does.
            return np.where(met > 0, met, -shortfall(specs, typical, signs))

        budget = min(search_budget(circuit) // 40, 50_000) if fast else 200
        candidates = [scatter(grid, np.random.default_rng(0), budget)]
        candidates += [known.designs for name in set_names if (known := frontier(circuit, name))]
        effort = (40, max(budget // 500, 5)) if fast else (12, 3)
        with closing(bench):
            return {"design": maximise(grid, merit, np.concatenate(candidates), *effort)}

    return cached("fixed", (_VERSION, circuit.fingerprint, tuple(set_names)), search)["design"]


@numba.njit(cache=True)
def _count_met(given: Floats, needed: Floats) -> Floats:
    """How many targets each design meets. `needed` has a column per target."""
    counts = np.empty(len(given))
    met = np.empty(needed.shape[1], np.uint8)
    for design in range(len(given)):
        for target in range(len(met)):
            met[target] = 1
        for spec in range(len(needed)):
            level = given[design, spec]
            for target in range(len(met)):
                met[target] &= level >= needed[spec, target]
        total = 0
        for target in range(len(met)):
            total += met[target]
        counts[design] = total
    return counts
