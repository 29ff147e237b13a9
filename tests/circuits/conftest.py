from contextlib import closing

import pytest
import yaml

from orchestrator_circuits.circuit.circuit import LIBRARY
from orchestrator_circuits.circuit.loading import load_circuit
from orchestrator_circuits.envs.task import OpampTask
from orchestrator_circuits.ngspice.simulator import NgspiceSimulator
from orchestrator_circuits.table.elimination import Workspace
from orchestrator_circuits.table.simulator import TableSimulator


@pytest.fixture(autouse=True, scope="module")
def circuit_cache(tmp_path_factory):
    folder = tmp_path_factory.getbasetemp() / "circuit-cache"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ORCHESTRATOR_CACHE", str(folder))
        yield folder


@pytest.fixture(autouse=True)
def nothing_cross_checked(monkeypatch):
    monkeypatch.setattr("orchestrator_circuits.ngspice.cross_check._PASSED", set())


@pytest.fixture(autouse=True, scope="module")
def unrolled_for_the_opamp_alone():
    """numba would compile the same solver again, for seconds, for each size of small circuit."""
    sized = Workspace.sized
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Workspace, "sized", lambda n, rows, unroll: sized(n, rows, unroll and n == 5))
        yield


@pytest.fixture(scope="session")
def opamp():
    return load_circuit(LIBRARY / "opamp.yaml")


@pytest.fixture(scope="module")
def table(opamp):
    return TableSimulator().open_bench(opamp)


@pytest.fixture
def ngspice(opamp):
    with closing(NgspiceSimulator().open_bench(opamp)) as bench:
        yield bench


@pytest.fixture
def make_task():
    def make(simulator=None, **settings):
        task = OpampTask(**settings)
        task.simulator = simulator or TableSimulator()
        return task

    return make


@pytest.fixture
def own_circuit(tmp_path):
    """Writes a netlist and a circuit's file for it, and gives that file's path."""

    def write(lines, rest):
        (tmp_path / "amp.cir").write_text(f"title\n{lines}\n")
        (tmp_path / "amp.yaml").write_text(f"netlist: amp.cir\n{rest}\n")
        return tmp_path / "amp.yaml"

    return write


@pytest.fixture
def make_circuit(tmp_path):
    """A circuit with the op-amp's specs and one parameter, `k`, from netlist lines."""

    def make(lines, **changes):
        (tmp_path / "amp.cir").write_text(f"title\n.param k=2\n{lines}\n")
        description = yaml.safe_load((LIBRARY / "opamp.yaml").read_text()) | {
            "netlist": "amp.cir",
            "models": str(LIBRARY / "generic.lib"),
            "parameters": {"k": {"low": 1, "high": 4, "step": 1, "start": 2}},
            "watch": ["out"],
            "hints": {},
            "search_budget": 1000,
        }
        (tmp_path / "amp.yaml").write_text(yaml.safe_dump(description | changes, sort_keys=False))
        return load_circuit(tmp_path / "amp.yaml")

    return make
