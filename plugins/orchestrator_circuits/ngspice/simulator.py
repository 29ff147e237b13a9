"""The settings of `simulator=ngspice`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from orchestrator_circuits.circuit.circuit import Circuit
from orchestrator_circuits.circuit.simulator import Bench, at_every_corner
from orchestrator_circuits.ngspice.testbenches import ScriptedBench


@dataclass(frozen=True)
class NgspiceSimulator:
    """`simulator=ngspice`: libngspice in a worker process."""

    timeout_seconds: Annotated[float, Field(gt=0, le=86_400)] | None = None
    """A simulation that takes longer counts as failed, and its worker is replaced. By default, 20
    times what the start design took, and at least 10."""
    recycle_after: Annotated[int, Field(ge=1)] = 5000
    """Simulations per worker. ngspice leaks a little memory in each."""
    name = "ngspice"

    def open_bench(self, circuit: Circuit) -> Bench:
        from orchestrator_circuits.ngspice.bench import NgspiceBench

        limits = self.timeout_seconds, self.recycle_after
        return self.open_beside(circuit, lambda one: NgspiceBench(one, *limits))

    def open_beside(self, circuit: Circuit, open_rest: Callable[[Circuit], Bench] | None) -> Bench:
        """ngspice runs any testbenches, and a bench from `open_rest` measures the other specs."""
        if open_rest and not circuit.ngspice_only:
            return at_every_corner(circuit, open_rest)
        limits = self.timeout_seconds, self.recycle_after
        return at_every_corner(circuit, lambda one: ScriptedBench(one, open_rest, *limits))
