"""Mismatch on the tables. Each of a kit's devices has one random number.

It shifts a transistor's threshold, by what the kit's sources together do at that size and bias. It
scales a resistor's or a capacitor's value.
"""

from copy import copy
from dataclasses import replace

import numpy as np

from orchestrator_circuits.circuit.circuit import Circuit, Floats
from orchestrator_circuits.circuit.simulator import Results
from orchestrator_circuits.spice.elements import NeedsNgspiceError
from orchestrator_circuits.spice.netlist import parse_netlist
from orchestrator_circuits.spice.nudges import with_nudges
from orchestrator_circuits.table.bench import Batch, TableBench


class MismatchBench:
    """At one corner. `random` is the same circuit with its mismatch on."""

    def __init__(self, circuit: Circuit, random: Circuit) -> None:
        elements = parse_netlist(circuit.outline).decided(circuit.grid.names).elements
        devices = {each.name.removeprefix("m.") for each in elements if each.letter == "x"}
        self.owners = list(dict.fromkeys(with_nudges(random.statements).owners))
        """The devices that vary."""
        if strangers := [name for name in self.owners if name not in devices]:
            raise NeedsNgspiceError(
                f"The tables model the mismatch of a kit's devices, and '{strangers[0]}' varies "
                "in another way. Use simulator=ngspice."
            )
        self.bench = TableBench(circuit, random)
        moved = self.bench.equations.moved
        self._mix = np.zeros((len(self.owners), len(moved)))
        for column, each in enumerate(moved):
            self._mix[:, column] = [each.owner == name for name in self.owners]
        # The poles take most of a simulation's time, and a slope needs none.
        self._quick = copy(self.bench)
        self._quick.circuit = replace(circuit, checks_stability=False)

    def draws(self, values: Floats, normals: Floats) -> Results:
        """One design, for each row of standard normal numbers with a column for each owner."""
        return self._moved(self.bench, values[None], normals)

    def nudged(self, values: Floats) -> tuple[Floats, Floats]:
        """The designs' specs, and then as `[design, owner, up or down, spec]` with one device at a
        time moved by a standard deviation."""
        count, specs = len(self.owners), len(self.bench.circuit.specs)
        normals = np.vstack([np.zeros(count), np.kron(np.eye(count), [[1], [-1]])])
        found = self._moved(self._quick, values, normals).specs.reshape(len(values), -1, specs)
        return found[:, 0], found[:, 1:].reshape(len(values), count, 2, specs)

    def close(self) -> None:
        self.bench.close()

    def _moved(self, bench: TableBench, values: Floats, normals: Floats) -> Results:
        points, deviations = self.bench.deviations(values)
        moves = deviations[:, None] * (normals @ self._mix)
        values, points = (each.repeat(len(normals), axis=0) for each in (values, points))
        return bench.simulate_batch(
            Batch(values, points, moves.reshape(len(values), deviations.shape[1]))
        )
