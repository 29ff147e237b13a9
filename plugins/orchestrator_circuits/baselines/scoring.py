"""Scores the baselines on the policy's simulator, counting simulations as for the policy."""

import logging
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from orchestrator import Case, Outcome, UserError
from orchestrator_circuits.baselines.designs_seen import read_designs
from orchestrator_circuits.baselines.fixed_design import best_fixed_design
from orchestrator_circuits.baselines.searches import Trial, pursue
from orchestrator_circuits.circuit.circuit import Circuit, Floats
from orchestrator_circuits.circuit.simulator import Bench, CircuitSimulator
from orchestrator_circuits.specs.margins import least_margins, metrics, shortfall
from orchestrator_circuits.specs.targets import case_targets

Effort = tuple[float, int]
"""A case's least shortfall, and the simulations that it took."""
_log = logging.getLogger(__name__)


class Rivals(NamedTuple):
    """The baselines to score beside the best fixed design, and their settings."""

    names: Sequence[str]
    budget: int
    seed: int
    designs_seen: Path | None
    lookups: int
    """The stored designs that `nearest_neighbour` may try for a case."""


def run_baselines(
    circuit: Circuit,
    simulator: CircuitSimulator,
    sets: Sequence[str],
    set_name: str,
    cases: Sequence[Case],
    rivals: Rivals,
) -> dict[str, list[Outcome]]:
    targets = case_targets(circuit, cases)
    # A spec file has no training cases of its own, so those of the task's sets are used.
    names = [set_name] if set_name in circuit.description.sets else sets
    fixed = best_fixed_design(circuit, names, simulator)
    efforts: dict[str, list[Effort]] = {}
    with closing(simulator.open_bench(circuit.for_scoring())) as bench:
        specs = bench.simulate(circuit.grid.values(fixed[None])).specs
        efforts["best_fixed_design"] = [(x, 1) for x in shortfall(specs, targets, circuit.signs)]
        # The lookup goes first, since it alone can be refused.
        for name in sorted(set(rivals.names), key=lambda name: (name != "nearest_neighbour", name)):
            _log.info("Scoring %s on %s cases of %s.", name, f"{len(cases):,}", set_name)
            if name == "nearest_neighbour":
                tried = _look_up(circuit, bench, targets, rivals.designs_seen, rivals.lookups)
            else:
                tried = _search(circuit, bench, targets, name, rivals.budget, rivals.seed)
            efforts[name] = list(tried)
    return {
        name: [Outcome(metrics(circuit, float(miss), float(count))) for miss, count in each]
        for name, each in efforts.items()
        if each
    }


def _search(
    circuit: Circuit, bench: Bench, targets: Floats, name: str, budget: int, seed: int
) -> Iterator[Effort]:
    for target in targets:
        trial = Trial(circuit, bench, target, budget)
        # Seeded by the target, so that a case goes the same way in whichever list it stands.
        pursue(name, trial, np.random.default_rng([seed, zlib.crc32(target.tobytes())]))
        yield trial.least, trial.simulations


def _look_up(
    circuit: Circuit, bench: Bench, targets: Floats, folder: Path | None, tries: int
) -> Iterator[Effort]:
    """Simulate the stored designs in falling order of their least margin, until one passes."""
    if folder is None:
        raise UserError(
            "nearest_neighbour needs the designs that this run saw in training, and it kept none. "
            "Train with env.rivals=[nearest_neighbour], or leave it out of env.rivals."
        )
    designs, stored = read_designs(folder, circuit)
    if not len(designs):
        _log.warning(
            "nearest_neighbour is left out: no training episode's design is in %s.", folder
        )
        return
    stored, tries = np.asfortranarray(stored, np.float32), min(tries, len(designs))
    for target in targets:
        lack = -least_margins(circuit, stored, target[None])[0]
        nearest = np.argpartition(lack, tries - 1)[:tries]
        misses: list[float] = []
        for design in designs[nearest[np.argsort(lack[nearest], kind="stable")]]:
            specs = bench.simulate(circuit.grid.values(design[None])).specs
            misses.append(shortfall(specs, target, circuit.signs)[0])
            if misses[-1] == 0:
                break
        yield min(misses), len(misses)
