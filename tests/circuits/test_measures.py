"""Each measure against theory, on both simulators and in a stand-alone netlist."""

import re
import subprocess
from contextlib import closing

import numpy as np
import pytest

from orchestrator import UserError
from orchestrator_circuits.circuit.area import gate_area
from orchestrator_circuits.circuit.circuit import LIBRARY
from orchestrator_circuits.circuit.loading import load_circuit
from orchestrator_circuits.ngspice.simulator import NgspiceSimulator
from orchestrator_circuits.ngspice.standalone import design_deck
from orchestrator_circuits.specs.margins import shortfall
from orchestrator_circuits.table.simulator import TableSimulator

BOTH = pytest.mark.parametrize("simulator", [TableSimulator(), NgspiceSimulator()], ids=repr)
RC = """.param r=1k vsupply=2
vdd vdd 0 {vsupply}
rload vdd 0 1k
vin in 0 dc {-vsupply/4} ac 1 pulse(0 1 0 1p 1p 1 2)
r1 in out {r}
c1 out 0 1n
"""
EVERY = """parameters: {r: [1k, 10k]}
noise_band: [10, 7GHz]
specs:
  gain: {at_least: 0.5}
  bw: {at_least: 1k}
  settling: {at_most: 1ms}
  hiss: {measure: output_noise, at_most: 1mV}
  power: {at_most: 1 W}
  vout: {within: [-1, -0.1]}
"""
OWN = """.tran {r*2p} {r*10n}
.ac dec 50 1k 1g
.noise v(out) vin dec 20 1 10g
.param low=0.1
.meas tran start when v(out)={low} rise=1
.measure tran stop when v(out)='1-low' rise=1
.meas tran slew param='(1 - 2*low) / (stop - start)'
.meas tran rise trig v(out) val=low rise=1 targ v(out) val=0.9 rise=1
.meas tran drop max par('v(in) - v(out)') from=start to=stop
.meas ac roll find vdb(out) at=10meg
.meas tran never when v(out)=5
.meas tran after param='1 / never'
"""


def simulate(simulator, circuit, *values):
    with closing(simulator.open_bench(circuit)) as bench:
        return bench.simulate(np.array(values, float).reshape(len(values), -1))


def printed(circuit, values, folder, corner=0):
    (folder / "alone.cir").write_text(design_deck(circuit, np.array(values), corner, ["a\n#b"]))
    said = subprocess.run(
        ["ngspice", "-b", "alone.cir"], cwd=folder, capture_output=True, text=True, check=True
    )
    found = dict(re.findall(r"^(\w+) = (\S+)$", said.stdout, re.M))
    names = (spec.quantity for spec in circuit.description.specs.values())
    return [float(found[name].replace("failed", "nan")) for name in names]


def rc_theory(ohms):
    tau, kt = ohms * 1e-9, 1.380649e-23 * 300.15
    return [1, 1 / (2 * np.pi * tau), tau * np.log(100), (kt / 1e-9) ** 0.5, 4e-3, -0.5, -0.5]


@BOTH
def test_an_rc_has_its_textbook_figures(own_circuit, simulator):
    circuit = load_circuit(own_circuit(RC, EVERY))
    specs = simulate(simulator, circuit, 1e3, 5e3, 1e3).specs
    np.testing.assert_allclose(specs, [rc_theory(r) for r in (1e3, 5e3, 1e3)], rtol=1.5e-3)
    with closing(simulator.open_bench(circuit)) as bench:
        hertz, response = bench.response(np.array([2e3]))
    np.testing.assert_allclose(response, [1 / (1 + 2j * np.pi * hertz * 2e-6)], rtol=1e-6)


@BOTH
def test_ringing_settles_late_or_never(own_circuit, simulator):
    lines = ".param r=1\nvin in 0 ac 1\nr1 in a {r}\nl1 a out 1u\nc1 out 0 1u"
    rest = "parameters: {r: [0.01, 2]}\nsettle_within: 2%\nspecs: {settling: {at_most: 1}}"
    circuit = load_circuit(own_circuit(lines, rest))
    times, damping = np.linspace(0, 30, 300_001), 0.3
    ringing = np.sqrt(1 - damping**2)
    miss = np.exp(-damping * times) * np.sin(ringing * times + np.arccos(damping)) / ringing
    expected = [times[np.abs(miss) > 0.02][-1] * 1e-6, np.nan]
    np.testing.assert_allclose(simulate(simulator, circuit, 0.6, 0.02).specs[:, 0], expected, 2e-3)


def test_a_netlist_runs_alone_and_prints_every_measure(own_circuit, tmp_path):
    circuit = load_circuit(own_circuit(RC, EVERY + "  ugbw: {at_least: 1k}"))
    np.testing.assert_allclose(printed(circuit, [3e3], tmp_path), [*rc_theory(3e3), np.nan], 1.5e-3)


@pytest.mark.parametrize("name", ["tia", "ota"])
def test_the_library_runs_alone_as_the_tables_say(name, tmp_path):
    circuit = load_circuit(LIBRARY / f"{name}.yaml")
    values = circuit.grid.values(circuit.grid.start) * 1.1
    specs = simulate(TableSimulator(), circuit, values).specs[0]
    assert np.isfinite(specs).all()
    np.testing.assert_allclose(printed(circuit, values, tmp_path), specs, rtol=3e-3)


@BOTH
def test_specs_may_be_the_users_own_measures(own_circuit, simulator, tmp_path, caplog):
    names = "slew", "rise", "drop", "roll", "onoise_total", "never", "after", "settling"
    rest = "parameters: {r: [1k, 10k]}\nspecs:\n"
    circuit = load_circuit(
        own_circuit(RC + OWN, rest + "".join(f" {n}: {{at_most: 1}}\n" for n in names))
    )

    def theory(ohms):
        rise, (_, corner, settling, noise, *_) = ohms * 1e-9 * np.log(9), rc_theory(ohms)
        return [
            0.8 / rise,
            rise,
            0.9,
            -20 * np.log10(1e7 / corner),
            noise,
            np.nan,
            np.nan,
            settling,
        ]

    specs = simulate(simulator, circuit, 2e3, 4e3).specs
    np.testing.assert_allclose(specs, [theory(2e3), theory(4e3)], rtol=3e-3)
    np.testing.assert_allclose(printed(circuit, [3e3], tmp_path), theory(3e3), rtol=3e-3)
    assert "never, after fails for the start design" in caplog.text


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (".meas tran x max v(out) > file", "'>' is not allowed"),
        ('.meas tran x param="$a"', "is not allowed"),
        (".meas dc x max v(out)", r"no \.dc line"),
        (".tran {lost} 1u\n.meas tran x max v(out)", "not an expression"),
    ],
)
def test_a_measure_cannot_be_a_command(own_circuit, line, message):
    rest = "parameters: {r: [1k, 10k]}\nspecs: {x: {at_most: 1}}"
    with pytest.raises(UserError, match=message):
        NgspiceSimulator().open_bench(load_circuit(own_circuit(f"{RC}.tran 1n 1u\n{line}", rest)))


def test_an_elements_name_is_never_part_of_a_command(own_circuit):
    circuit = load_circuit(own_circuit(RC.replace("r1 ", "r1<0> "), EVERY))
    specs = simulate(NgspiceSimulator(), circuit, 5e3).specs[0]
    np.testing.assert_allclose(specs, rc_theory(5e3), rtol=1.5e-3)


@BOTH
def test_a_spec_counts_at_its_worst_corner(own_circuit, simulator, tmp_path):
    (tmp_path / "caps.lib").write_text(".lib a\nc2 out 0 1f\n.endl\n.lib b\nc2 out 0 1n\n.endl")
    corners = "corners: [{}, {process: b, supply: [1, +50%]}, {temperature: 327.3 C}]"
    path = own_circuit(RC + ".lib caps.lib a", EVERY + corners.replace("327.3", "177.075"))
    circuit = load_circuit(path)
    assert [each.name for each in circuit.corners] == ["nominal", "b_1V", "b_150pct", "177.075C"]
    results = simulate(simulator, circuit, 1e3)
    worst = np.array(rc_theory(1e3)) * [1, 0.5, 2, 1.5**0.5, 2.25, 1.5, 0.5]
    np.testing.assert_allclose(results.specs[0], worst, rtol=1.5e-3)
    np.testing.assert_allclose(results.supply_current, [3e-3])
    np.testing.assert_allclose(printed(circuit, [1e3], tmp_path, 2), results.by_corner[0, 2], 2e-3)


def test_the_generic_card_has_corners():
    circuit = load_circuit(LIBRARY / "opamp.yaml", corners=LIBRARY / "pvt.yaml")
    assert len(circuit.corners) == 9
    start = circuit.grid.values(circuit.grid.start)

    def bias(process):
        one = load_circuit(LIBRARY / "opamp.yaml", process=process)
        return simulate(NgspiceSimulator(), one, start).voltages[0, [0, 2]] * [1, -1]

    typical = bias(None)
    for process, signs in (("tt", [0, 0]), ("ss", [1, 1]), ("fs", [-1, 1])):
        np.testing.assert_allclose(bias(process) - typical, 0.033 * np.array(signs), atol=0.005)


def test_area_counts_every_copy(own_circuit):
    lines = """.param k=2
        .option scale=1u
        .subckt pair a n=1
        m1 a a 0 0 nmos w=2 l=0.5 m={n} dtemp=5
        b1 a 0 i=v(a)
        .ends
        x1 out pair n={k}
        x2 out pair m={k}"""
    rest = "parameters: {k: [1, 9]}\nspecs: {area: {at_most: 5 µm²}}"
    circuit = load_circuit(own_circuit(lines, rest))
    np.testing.assert_allclose(gate_area(circuit, np.array([[3.0]])), [6e-12])
    assert circuit.description.sets["default"]["area"].low == 5e-12


def test_a_negative_target_is_met_from_the_right_side():
    values, signs = np.array([[-80.0], [-60], [-59], [0], [500]]), np.array([-1.0])
    misses = shortfall(values, np.array([-60.0]), signs)
    assert misses[:2].tolist() == [0, 0]
    assert 0 < misses[2] < misses[3] < misses[4]
