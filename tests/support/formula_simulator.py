"""A circuit simulator as another plugin would write one, from public names alone."""

from dataclasses import dataclass

import numpy as np

from orchestrator import UserError
from orchestrator_circuits import Bench, Circuit, Results, at_every_corner


@dataclass
class Formulas:
    """An RC filter with the parameters `r` and `c`, from its textbook formula."""

    stray_farads: float = 0.0
    name = "formulas"
    is_fast = True

    def open_bench(self, circuit: Circuit) -> Bench:
        if circuit.grid.names != ("r", "c") or circuit.specs != ("bandwidth",):
            raise UserError("simulator=formulas knows only the bandwidth of an RC filter.")
        return at_every_corner(circuit, lambda corner: Filter(corner, self.stray_farads))


@dataclass
class Filter:
    circuit: Circuit
    stray_farads: float

    def simulate(self, values):
        bandwidth = 1 / (2 * np.pi * values[:, :1] * (values[:, 1:] + self.stray_farads))
        voltages = np.zeros((len(values), len(self.circuit.description.watch)))
        return Results(bandwidth, voltages, supply_current=np.zeros(len(values)))

    def response(self, values):
        hertz = np.geomspace(1, 1e9, 181)
        return hertz, 1 / (1 + 1j * hertz / self.simulate(values[None]).specs)

    def close(self):
        pass
