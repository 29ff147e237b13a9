"""Benches whose specs are those that a design reaches at a yield."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from orchestrator import UserError
from orchestrator_circuits.circuit.circuit import Circuit, Floats
from orchestrator_circuits.circuit.progress import in_parallel
from orchestrator_circuits.circuit.simulator import Bench, Complexes
from orchestrator_circuits.ngspice.variation import Nudges, nudge
from orchestrator_circuits.variation.spread import AtYield, at_yield, variances

Deviations = Callable[[Floats], Floats]
"""From designs, the standard deviations of their specs as `[design, corner, spec]`."""


@dataclass
class YieldBench:
    circuit: Circuit
    nominal: Bench
    deviations: Deviations
    goal: Callable[[], tuple[Floats, float | Floats]]
    """Gives the targets, and the share of dies that may miss them. A search changes both."""
    keeps_nominal: bool = False
    """Whether the specs stay the nominal ones, for a search that lowers the `risks` alone."""

    def simulate(self, values: Floats) -> AtYield:
        nominal = self.nominal.simulate(values)
        results = at_yield(self.circuit, nominal, self.deviations(values), *self.goal())
        return replace(results, specs=nominal.specs) if self.keeps_nominal else results

    def response(self, values: Floats) -> tuple[Floats, Complexes]:
        return self.nominal.response(values)

    def close(self) -> None:
        """Whoever opened the nominal bench closes it."""


def variances_of(circuit: Circuit, nudges: Nudges) -> Floats:
    """`[source, spec]`: the variance that each random source adds to each spec."""
    return np.asarray(variances(circuit, nudges.nominal.specs, nudges.moved[None])[0])


def deviations_on_ngspice(random: Circuit, values: Floats) -> Floats:
    """The specs' standard deviations as `[design, corner, spec]`. NaN with no operating point."""

    def measure(job: tuple[Floats, int]) -> Floats:
        with suppress(UserError):
            parts = variances_of(random, nudge(random.at(job[1]), job[0]))
            return np.asarray(np.sqrt(parts.sum(axis=0)))
        return np.full(len(random.specs), np.nan)

    jobs = [(design, corner) for design in values for corner in range(len(random.corners))]
    shape = len(values), len(random.corners), len(random.specs)
    return np.reshape(in_parallel(measure, jobs, "slopes"), shape)
