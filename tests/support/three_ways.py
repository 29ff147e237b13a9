"""One design on the tables, on our ngspice bench and on the verifier."""

from contextlib import closing

import numpy as np

from orchestrator_circuits.ngspice.simulator import NgspiceSimulator
from orchestrator_circuits.size.verifier import open_verifier
from orchestrator_circuits.table.simulator import TableSimulator

OPENERS = {
    "table": TableSimulator().open_bench,
    "ngspice": NgspiceSimulator().open_bench,
    "verifier": open_verifier,
}


def measured(way, circuit, values=None):
    """The specs of these designs, or a flat row of the start design's."""
    designs = circuit.grid.values(circuit.grid.start)[None] if values is None else values
    with closing(OPENERS[way](circuit)) as bench:
        specs = bench.simulate(np.array(designs, float)).specs
    return specs[0] if values is None else specs


def assert_everywhere(circuit, right, ways=tuple(OPENERS), rtol=1e-3, atol=0):
    for way in ways:
        np.testing.assert_allclose(measured(way, circuit), right, rtol, atol, err_msg=way)
