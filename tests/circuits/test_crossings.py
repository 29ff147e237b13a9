"""No simulator steps over a crossing, or gives a margin to a loop that is not stable."""

from contextlib import closing

import numpy as np
import pytest
from three_ways import OPENERS, assert_everywhere, measured

from orchestrator_circuits.circuit.circuit import LIBRARY
from orchestrator_circuits.circuit.loading import load_circuit
from orchestrator_circuits.ngspice.cross_check import cross_check
from orchestrator_circuits.specs.sets import frontier
from orchestrator_circuits.table.simulator import TableSimulator

MARGIN = "specs: {ugbw: {at_least: 1MHz}, phm: {at_least: 60}}"
LATCH = """.param mx=5
m1 a plus  tail 0 nmos w=10u l=0.2u
m2 b minus tail 0 nmos w=10u l=0.2u
m3 a a vdd vdd pmos w=10u l=0.2u m=4
m4 b b vdd vdd pmos w=10u l=0.2u m=4
m5 a b vdd vdd pmos w=10u l=0.2u m={mx}
m6 b a vdd vdd pmos w=10u l=0.2u m={mx}
itail tail 0 100u
ca a 0 1p
cb b 0 1p
eout out 0 b a 1
vdd vdd 0 1.2
vplus plus 0 dc 0.7 ac 0.5
vminus minus 0 dc 0.7 ac -0.5"""
TWO_POLES = """.param c1=1n
vin in 0 dc 0 ac 1
{coupling}
e1 a 0 p 0 {gain}
r1 a b 1.59meg
c1 b 0 {{c1}}
e2 c 0 b 0 1
r2 c out 530k
c2 out 0 1n"""
NOTCH = """.param r2=300 l2=80u c2=45p c1=1n
vin in 0 dc 0 ac 1
r1 in a 1k
r2 a b {r2}
l2 b c {l2}
c2 c 0 {c2}
e1 d 0 a 0 10
r3 d out 1
c1 out 0 {c1}"""
NOTCH_SIZES = "parameters: {r2: [10, 900], l2: [1u, 1], c2: [1f, 1u], c1: [1f, 2n]}\n"


def test_a_latch_has_no_margin(own_circuit):
    circuit = load_circuit(own_circuit(LATCH, f"parameters: {{mx: [3, 6]}}\n{MARGIN}"))
    for way in OPENERS:
        holds, latches = measured(way, circuit, [[3], [5]])[:, 1]
        assert 60 < holds < 120 and np.isnan(latches), way


@pytest.mark.parametrize("gain_at", ["1Hz", "150Hz", "1kHz", "30kHz"])
@pytest.mark.parametrize("gain", [1e6, -1e6])
def test_the_margin_is_the_same_wherever_the_gain_is_read(own_circuit, gain, gain_at):
    lines = TWO_POLES.format(coupling="vp in p 0", gain=gain)
    path = own_circuit(lines, f"parameters: {{c1: [0.5n, 2n]}}\ngain_at: {gain_at}\n{MARGIN}")
    assert_everywhere(load_circuit(path), [173.37e3, 0.1323], rtol=5e-3)


def test_an_ac_coupled_amplifier_has_its_sign_read_in_the_passband(own_circuit):
    coupling = "ca in m 1m\nra m 0 30\nem n 0 m 0 1\ncb n p 1m\nrb p 0 30"
    lines = TWO_POLES.format(coupling=coupling, gain=-1e6)
    path = own_circuit(lines, f"parameters: {{c1: [0.5n, 2n]}}\ngain_at: 5kHz\n{MARGIN}")
    assert_everywhere(load_circuit(path), [173.37e3, 0.1358], rtol=5e-3)


def test_the_bandwidth_ends_at_a_notch(own_circuit):
    path = own_circuit(NOTCH, "parameters: {c1: [0.5n, 2n]}\nspecs: {bw: {at_least: 50MHz}}")
    assert_everywhere(load_circuit(path), [1.70e6], rtol=5e-3)


def first_below(designs, level):
    """From the notch's formula, on a grid that is very fine about it."""
    found = []
    for r2, l2, c2, c1 in designs:
        middle, width = (l2 * c2) ** -0.5, 1000 * (c2 / l2) ** 0.5
        near = middle * np.exp(np.linspace(-20, 20, 100_000) * min(width, 0.1))
        omega = np.sort([*np.geomspace(10, 6e10, 100_000), *near])
        branch = r2 + 1j * omega * l2 + 1 / (1j * omega * c2)
        below = np.abs(10 * branch / (branch + 1000) / (1 + 1j * omega * c1)) < level
        found.append(omega[below.argmax()] / (2 * np.pi) if below.any() else np.nan)
    return np.array(found)


@pytest.mark.parametrize(("spec", "level"), [("bw", 10 / 2**0.5), ("ugbw", 1)])
def test_a_notch_of_any_width_and_place_is_found(own_circuit, spec, level):
    rng, count = np.random.default_rng(0), 40
    omega, quality = 10 ** rng.uniform([4, -0.5], [8, 2.7], (count, 2)).T
    ohms, farads = 10 ** rng.uniform([1.3, -15], [2.6, -9], (count, 2)).T
    designs = np.column_stack([ohms, 1e3 * quality / omega, 1e-3 / quality / omega, farads])
    circuit = load_circuit(own_circuit(NOTCH, f"{NOTCH_SIZES}specs: {{{spec}: {{at_least: 9}}}}"))
    right = first_below(designs, level)
    assert (right < omega / 6).sum() > 15
    for way, some in (("table", count), ("ngspice", count), ("verifier", 8)):
        found = measured(way, circuit, designs[:some])[:, 0]
        np.testing.assert_allclose(found, right[:some], 1e-2, err_msg=way)


def test_a_narrow_notch_takes_the_margin_and_passes_the_cross_check(own_circuit):
    lines = NOTCH.replace("r2=300 l2=80u c2=45p", "r2=20 l2=0.9 c2=1p")
    circuit = load_circuit(own_circuit(lines, f"parameters: {{c1: [0.5n, 2n]}}\n{MARGIN}"))
    assert_everywhere(circuit, [167.75e3, np.nan])
    cross_check(circuit, TableSimulator())


@pytest.mark.parametrize("name", ["opamp", "ota", "tia"])
def test_every_witness_of_a_built_in_set_stands_the_check(name):
    circuit = load_circuit(LIBRARY / f"{name}.yaml")
    known = frontier(circuit, "frontier")
    with closing(TableSimulator().open_bench(circuit.for_scoring())) as bench:
        checked = bench.simulate(circuit.grid.values(known.designs)).specs
    np.testing.assert_array_equal(checked, known.specs)


def test_a_built_in_circuit_is_scored_with_the_check_and_on_the_same_targets(make_task, tmp_path):
    """The added tank rings at 1 GHz, where it lifts the gain above 1 again."""
    tank = "gtank 0 ring plus 0 1m\nltank ring 0 25n\nctank ring 0 1p\nrtank ring 0 1meg\n"
    (tmp_path / "tank.cir").write_text(f"{tank}gback 0 out ring 0 1m")
    task = make_task(parasitics=tmp_path / "tank.cir", sets=["autockt"])
    case = {"target_gain": 1, "target_ugbw": 1e3, "target_phm": 1, "target_ibias": 1}
    passed = []
    for is_scored in (False, True):
        with closing(task.make_env(1)) as env:
            env.reset(seed=0, options={"cases": [case]} if is_scored else None)
            env.episodes.targets[:] = list(case.values())
            passed += list(env.step(np.zeros(env.action_space.shape))[2])
            assert env.circuit is task.circuit
    assert passed == [True, False]
