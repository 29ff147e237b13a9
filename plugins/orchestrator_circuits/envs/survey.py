"""Finds where a circuit's good designs lie, in place of a designer's hints.

It runs once, before training, on training targets. It shares nothing with the search that sets a
`times_least` spec, and what it hands on is a mean and a covariance per family, not designs.
"""

import logging
import warnings
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from orchestrator import UserError
from orchestrator.toolkit.support import read_json, write_json
from orchestrator_circuits.circuit.cache import Arrays, cached
from orchestrator_circuits.circuit.circuit import Circuit, Designs, Floats
from orchestrator_circuits.circuit.simulator import Bench, CircuitSimulator
from orchestrator_circuits.specs.margins import least_margins
from orchestrator_circuits.specs.search import breed, scatter
from orchestrator_circuits.specs.sets import quickest, training_targets

FORMAT = 1
_FILE = "families.json"
_TARGETS = 256
_GENERATIONS, _LARGEST_BROOD = 100, 5000
_RANDOM_PERCENT = 15
_LEAST_SPREAD = 0.022
"""A family's deviation in any direction, as a share of the parameters' ranges in logarithms."""
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Families:
    """Gaussians over the logarithms of the parameters. The first serves the most targets."""

    centres: Floats
    covariances: Floats

    def write(self, folder: Path, circuit: Circuit) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        arrays = {key: values.tolist() for key, values in vars(self).items()}
        write_json(folder / _FILE, {"parameters": circuit.grid.names, **arrays}, FORMAT)
        return folder / _FILE

    @classmethod
    def read(cls, path: Path, circuit: Circuit) -> "Families":
        """`path` is the file, or the folder of a run that holds it."""
        if path.is_dir():
            path = next(path.glob(f"*/*/{_FILE}"), path / _FILE)
        content, width = read_json(path, FORMAT), len(circuit.grid.names)
        try:
            centres, covariances = (np.array(content[key], float) for key in cls.__annotations__)
            is_shaped = (centres.shape[1:], covariances.shape) == (
                (width,),
                (*centres.shape, width),
            )
            if not is_shaped or content["parameters"] != list(circuit.grid.names):
                raise ValueError("its parameters are others")
            if not np.isfinite(np.linalg.cholesky(covariances) + centres[:, None]).all():
                raise ValueError("a number is not finite")
        except (KeyError, TypeError, ValueError) as error:
            raise UserError(
                f"env.families={path} does not hold families of this circuit ({error}). "
                "Name the folder of one of its runs."
            ) from None
        return cls(centres, covariances)


def survey(
    circuit: Circuit, sets: Sequence[str], simulator: CircuitSimulator, budget: int, count: int
) -> Families:
    """`count` families, from `budget` simulations on the tables if they can take the circuit."""

    def search() -> Arrays:
        _log.info("Surveying the circuit's designs in %s simulations, once", f"{budget:,}")
        rest, bench, _ = quickest(circuit, simulator)
        with closing(bench):
            targets = training_targets(circuit, rest, sets, _TARGETS)
            return vars(_fit(rest, _champions(rest, bench, targets, budget), count))

    recipe = FORMAT, circuit.fingerprint, tuple(sets), budget, count
    return Families(**cached("survey", recipe, search))


def _champions(circuit: Circuit, bench: Bench, targets: Floats, budget: int) -> Designs:
    """For each of the hardest targets, the design whose least margin is greatest.

    Every child is tried for every target. Each target keeps its own champion, so a family that
    serves a few of them lives on beside one that serves most.
    """
    grid, rng = circuit.grid, np.random.default_rng(1)
    brood = min(budget // _GENERATIONS, _LARGEST_BROOD)
    champions, merits = np.tile(grid.start, (len(targets), 1)), np.full(len(targets), -np.inf)
    for generation in range(generations := budget // brood):
        if 100 * generation < _RANDOM_PERCENT * generations:
            designs = scatter(grid, rng, brood)
        else:
            hardest = np.argsort(merits, kind="stable")[:_TARGETS]
            targets, champions, merits = targets[hardest], champions[hardest], merits[hardest]
            designs = breed(grid, rng, rng.choice(champions, brood))
        least = least_margins(circuit, bench.simulate(grid.values(designs)).specs, targets)
        is_better = least.max(axis=1) > merits
        champions[is_better] = designs[least[is_better].argmax(axis=1)]
        merits[is_better] = least[is_better].max(axis=1)
    return champions


def _fit(circuit: Circuit, designs: Designs, count: int) -> Families:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    spans = circuit.grid.log_high - circuit.grid.log_low
    distinct = min(count, len(np.unique(designs, axis=0)))
    mixture = GaussianMixture(distinct, reg_covar=_LEAST_SPREAD**2, n_init=10, random_state=0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # a rough fit will do
        mixture.fit(circuit.grid.logs(designs) / spans)
    order = np.resize(np.argsort(-mixture.weights_), count)
    return Families(
        mixture.means_[order] * spans, mixture.covariances_[order] * np.outer(spans, spans)
    )
