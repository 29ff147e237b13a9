"""The benches of `amplifier:` against theory, and the rule that a margin needs a stable loop."""

import json
from contextlib import closing

import numpy as np
import pytest
from plain_ngspice import plain

from orchestrator import UserError
from orchestrator_circuits.circuit.loading import load_circuit
from orchestrator_circuits.ngspice.simulator import NgspiceSimulator
from orchestrator_circuits.ngspice.standalone import design_deck
from orchestrator_circuits.size import verifier as verifier_module
from orchestrator_circuits.size.verifier import open_verifier
from orchestrator_circuits.table.simulator import TableSimulator

BOTH = pytest.mark.parametrize("simulator", [TableSimulator(), NgspiceSimulator()], ids=repr)
# A gain of 1e6 with poles at 1 Hz and twice at 10 MHz, and an offset of 1 mV.
LINEAR = """.param gm=1m ref=10u
.subckt amp vss vdd inn inp out bias level
vos inp p 1m
g1 0 a p inn {gm}
gcm 0 a p vss {gm*1e-4}
gps 0 a vdd vss {gm*1e-3}
ra a 0 1g
ca a 0 159.155p
e2 b 0 a 0 1
rb b c 1k
cb c 0 15.9155p
e3 d 0 c 0 1
rd d out 1k
rbias bias vss 1k
rlevel level vss 1k
rdraw vdd vss 100k
.ends
"""
AMPLIFIER = """amplifier:
  subcircuit: AMP
  pins: [ground, supply, minus, plus, output, {current: ref}, {voltage: 40%}]
  supply: 2
  load: 15.9155p
parameters: {gm: [0.1m, 50m]}
specs:
  gain: {at_least: 100 dB}
  ugbw: {at_least: 1k}
  phm: {at_least: 45}
  gain_margin: {at_least: 10 dB}
  cmrr: {at_least: 70 dB}
  psrr: {at_least: 50 dB}
  offset: {at_most: 5mV}
  power: {at_most: 1mW}
"""
OTA = """.param w=10u tail=20u
.subckt ota plus minus out vdd
m1 mirror plus  foot 0   nmos w={w} l=0.2u
m2 out    minus foot 0   nmos w={w} l=0.2u
m3 mirror mirror vdd vdd pmos w=5u l=0.2u
m4 out    mirror vdd vdd pmos w=5u l=0.2u
itail foot 0 {tail}
.ends
"""
OTA_FILE = """amplifier: {subcircuit: ota, pins: [plus, minus, output, supply], supply: 1.2,
  common_mode: 0.7, load: 10p, step: 0.5}
parameters: {w: [5u, 20u], tail: [2u, 100u]}
specs:
  gain: {at_least: 20}
  ugbw: {at_least: 1MHz}
  slew: {at_least: 4 V/us}
  noise: {at_most: 1mV}
"""
NESTED_MILLER = """.param i1=5u i2=20u i3=200u cm1=10p cm2=3p
VDD vdd 0 1.8
I1 vdd 0 {i1+i2+i3}
VIN in 0 dc 0 ac 1
G1 a 0 0 in {20*i1}
R1 a 0 {5/i1}
C1 a 0 50f
G2 0 b a 0 {20*i2}
R2 b 0 {5/i2}
C2 b 0 50f
G3 out 0 b 0 {20*i3}
R3 out 0 {5/i3}
CL out 0 100p
CM1 a out {cm1}
CM2 b out {cm2}
"""
NESTED_FILE = """parameters:
  {i1: [1u, 50u], i2: [1u, 100u], i3: [5u, 500u], cm1: [2p, 30p], cm2: [0.5p, 10p]}
specs:
  {gain: {at_least: 100 dB}, ugbw: {at_least: 1MHz}, phm: {at_least: 60}, ibias: {at_most: 300uA}}
"""


def simulate(simulator, circuit, values):
    with closing(simulator.open_bench(circuit)) as bench:
        return bench.simulate(np.array(values, float))


def grows_as_a_follower(values):
    """Whether plain ngspice sees the nested-Miller amplifier's ringing last."""
    sizes = " ".join(map("{}={:.9g}".format, ("i1", "i2", "i3", "cm1", "cm2"), values))
    lines = NESTED_MILLER.partition("\n")[2].replace("G1 a 0 0 in", "G1 a 0 in out")
    lines = lines.replace("dc 0 ac 1", "pulse(0 1m 1u 1n 1n 1 2)")
    script = "tran 5n 20u\nmeas tran late pp v(out) from=17u to=20u"
    return plain(f"title\n.param {sizes}\n{lines}.control\n{script}\n.endc\n.end")["late"] > 1e-5


def test_an_amplifier_has_its_textbook_figures_everywhere(own_circuit):
    circuit = load_circuit(own_circuit(LINEAR, AMPLIFIER))
    hertz = np.geomspace(1e5, 1e7, 200_001)
    crossing = hertz[np.argmax(1e6 / hertz / (1 + (hertz / 1e7) ** 2) < 1)]
    margin = 90 - 2 * np.degrees(np.arctan(crossing / 1e7))
    # The offset is the source's, less what the common mode and the supply bring in.
    theory = [1e6 / 1.01**0.5, crossing, margin, 20, 1e4, 1e3, 1.0989e-3, 2 * (20e-6 + 10e-6)]
    for simulator in BOTH.args[1]:
        np.testing.assert_allclose(simulate(simulator, circuit, [[1e-3]]).specs[0], theory, 3e-4)
    with closing(open_verifier(circuit)) as verifier:
        np.testing.assert_allclose(verifier.simulate(np.array([[1e-3]])).specs[0], theory, 3e-4)


def as_a_sheet(netlist):
    """As xschem writes the top level: the subcircuit's own lines are comments."""
    sheet = netlist.replace(".subckt amp vss vdd inn", "**.subckt Amp vss vdd\n*+ inn")
    return sheet.replace(".ends", "**.ends").replace(" Amp", "\t Amp").replace("\n", "\r")


@BOTH
@pytest.mark.parametrize("netlist", [LINEAR, as_a_sheet(LINEAR)], ids=["subcircuit", "sheet"])
def test_parasitics_go_inside_an_amplifier(own_circuit, tmp_path, simulator, netlist):
    path, layout = own_circuit(netlist, AMPLIFIER), tmp_path / "layout.cir"
    layout.write_text(".param leak=50k\nrleak vdd vss {leak}\nra a 0 100meg\n")
    gain_and_power = [
        simulate(simulator, load_circuit(path, parasitics=each), [[1e-3]]).specs[0, [0, -1]]
        for each in (None, layout)
    ]
    theory = [[1e6 / 1.01**0.5, 60e-6], [1e5, 140e-6]]
    np.testing.assert_allclose(gain_and_power, theory, 3e-4)


@pytest.mark.parametrize("is_extracted", [False, True])
@pytest.mark.parametrize("home", ["netlist", "models", "sheet"])
def test_parasitics_reach_every_copy_of_the_amplifier(own_circuit, tmp_path, home, is_extracted):
    (tmp_path / "cells.lib").write_text(LINEAR)
    bench = "v1 vdd 0 2\nx1 0 vdd a a out b c amp\nra a 0 1\n.dc v1 1 2 1\n"
    bench += ".meas dc drawn find i(v1) at=2\n"
    (tmp_path / "bench.cir").write_text(f"title\n.include cells.lib\n{bench}")
    netlist = {"netlist": LINEAR, "models": ".param unused=1", "sheet": as_a_sheet(LINEAR)}[home]
    more = "  drawn: {at_most: 1}\ntestbenches: bench.cir\n"
    path = own_circuit(netlist, AMPLIFIER + more + "models: cells.lib" * (home == "models"))
    leak = "rleak vdd vss 50k\n"
    extracted = LINEAR.partition("\n")[2].replace(".ends", f"{leak}.ends")
    extracted = extracted.replace("amp vss vdd inn inp", "amp inn inp vdd vss")
    (layout := tmp_path / "layout.cir").write_text(extracted if is_extracted else leak)
    circuit = load_circuit(path, parasitics=layout)
    power_and_current = simulate(NgspiceSimulator(), circuit, [[1e-3]]).specs[0, -2:]
    np.testing.assert_allclose(power_and_current, [140e-6, -60e-6], 3e-4)


@BOTH
def test_too_much_gain_or_swapped_inputs_leave_no_margin(own_circuit, simulator):
    results = simulate(simulator, load_circuit(own_circuit(LINEAR, AMPLIFIER)), [[40e-3]])
    assert results.is_unstable and results.specs[0, 2] < 0
    assert results.specs[0, 3] == pytest.approx(0.5, rel=1e-3)
    swapped = load_circuit(own_circuit(LINEAR, AMPLIFIER.replace("minus, plus", "plus, minus")))
    assert np.isnan(simulate(simulator, swapped, [[1e-3]]).specs[0, 2:4]).all()


def test_a_supply_corner_moves_what_is_given_in_percent(own_circuit):
    rest = AMPLIFIER + "  level: {measure: voltage, of: amp_pin7, at_least: 0.1}\n"
    circuit = load_circuit(own_circuit(LINEAR, rest + "corners: {supply: [100%, 1.5]}"))
    specs = simulate(TableSimulator(), circuit, [[1e-3]]).by_corner[0]
    np.testing.assert_allclose(specs[:, -2:], [[60e-6, 0.8], [37.5e-6, 0.6]])


def test_slew_runs_on_ngspice_while_the_rest_stays_on_the_tables(cli, own_circuit, tmp_path):
    circuit = load_circuit(path := own_circuit(OTA, OTA_FILE))
    values = [[10e-6, 20e-6], [10e-6, 40e-6]]
    ours, theirs = (simulate(each, circuit, values).specs for each in BOTH.args[1])
    np.testing.assert_allclose(ours, theirs, rtol=2e-2)
    assert (ours[:, 2] == theirs[:, 2]).all() and (ours[:, 0] != theirs[:, 0]).all()
    np.testing.assert_allclose(theirs[:, 2], [2e6, 4e6], rtol=0.2)  # the tail over the load

    words = "env=circuit", f"env.file={path}"
    said = cli("size", *words, "least=current", "budget=300", "out=a.cir").stdout
    summary = json.loads((tmp_path / "a.json").read_text())
    assert "missed slew" in said and summary["verified"]
    assert 4e6 <= plain((tmp_path / "a.slew.cir").read_text())["slew"] < 4.3e6
    assert summary["simulations"]["table"] > summary["simulations"]["ngspice"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("AMP", "anp", "Unknown subcircuit 'anp'. Did you mean 'amp'"),
        (", {voltage: 40%}", "", r"7 ports \(vss vdd .*6 roles"),
        ("minus,", "plus,", "must name 'minus' once, and not 0 times"),
        ("{current: ref}", "bias", r"'bias' is not a role.*\{current: 10u\}"),
        ("current: ref", "current: iref", "'iref' is neither a number nor a .param"),
        ("supply: 2", "supply: 2\n  common_mode: 450", "between 0 and 2 V"),
        ("15.9155p", "15", "load is 15 F"),
        ("  load: 15.9155p\n", "", "amplifier.load: it is missing"),
        ("specs:", "output: out\nspecs:", "Remove 'output:'"),
        (AMPLIFIER[: AMPLIFIER.index("param")], "", "node 'out'"),
    ],
)
def test_a_mistake_in_an_amplifier_is_explained(own_circuit, old, new, message):
    with pytest.raises(UserError, match=message):
        load_circuit(own_circuit(LINEAR, AMPLIFIER.replace(old, new)))


def test_both_simulators_know_an_oscillator_as_plain_ngspice_does(own_circuit):
    circuit = load_circuit(own_circuit(NESTED_MILLER, NESTED_FILE))
    values = circuit.grid.values(circuit.grid.random(np.random.default_rng(0), 300))
    values[0] = [1e-6, 4.8e-6, 5e-6, 4e-12, 0.5e-12]
    ours, theirs = (simulate(each, circuit, values) for each in BOTH.args[1])
    assert plain(design_deck(circuit, values[0]))["phm"] == pytest.approx(81.6, abs=0.1)
    with closing(open_verifier(circuit)) as verifier:
        assert np.isnan(
            [each.specs[0, 2] for each in (ours, theirs, verifier.simulate(values[:1]))]
        ).all()
    # How far a sharp peak rises above 1 depends on where the sweep meets it.
    np.testing.assert_allclose(ours.damping.clip(-0.01), theirs.damping.clip(-0.01), atol=0.02)
    assert 0.1 < (ours.damping < 0).mean() < 0.9
    for row in np.flatnonzero((ours.damping < -0.05) | (ours.damping > 0.2))[:15]:
        if ours.specs[row, 1] > 3e5:  # quick enough to settle in the window
            assert grows_as_a_follower(values[row]) == (ours.damping[row] < 0)


def test_a_follower_that_rings_only_when_a_stage_saturates_is_not_signed_off(cli, own_circuit):
    """The output stage's slope is the same at any current, so every design has the same poles."""
    lines = """.param most=1m
        .subckt amp plus minus out vdd
        g1 a 0 plus minus 100u
        r1 a 0 1meg
        g2 0 b a 0 400u
        r2 b 0 250k
        b3 out 0 i={most}*tanh(8m*v(b)/{most})
        r3 out 0 1meg
        cm1 a out 10p
        cm2 b out 2p
        ca a 0 1p
        cb b 0 1p
        idraw vdd 0 {most}
        .ends"""
    rest = """amplifier: {subcircuit: amp, pins: [plus, minus, output, supply], supply: 0.2,
  common_mode: 1n, load: 200p, step: 0.1}
parameters: {most: [0.1u, 1m]}
specs: {phm: {at_least: 45}}"""
    path = own_circuit(lines, rest)
    circuit, values = load_circuit(path), np.array([[1e-3], [1e-7]])
    margins = simulate(NgspiceSimulator(), circuit, values).specs[:, 0]
    assert margins[0] == pytest.approx(margins[1], abs=0.01) and margins[0] > 45
    for bench in (
        NgspiceSimulator().open_bench(circuit.for_sign_off()),
        open_verifier(circuit.for_sign_off()),
    ):
        with closing(bench):
            results = bench.simulate(values[[0, 1, 0]])
        np.testing.assert_allclose(results.specs[:, 0], [margins[0], np.nan, margins[0]], 1e-3)
        assert (results.damping > 0).tolist() == [True, False, True]
    said = cli("simulate", "env=circuit", f"env.file={path}", "most=0.1u").stdout
    assert "does not settle after a step" in said


def test_size_goes_back_from_a_design_that_ngspice_finds_unstable(cli, own_circuit, monkeypatch):
    simulate_truly = verifier_module._ProgramBench.simulate

    def stricter(self, values):
        results = simulate_truly(self, values)
        results.specs[results.specs[:, 3] < 150e-6, 2] = np.nan
        return results

    monkeypatch.setattr(verifier_module._ProgramBench, "simulate", stricter)
    words = "env=circuit", f"env.file={own_circuit(NESTED_MILLER, NESTED_FILE)}", "least=current"
    said = cli("size", *words, "budget=3000").stdout
    assert "an earlier and dearer one is taken" in said and "Verified on ngspice" in said


def test_the_least_current_is_not_found_in_an_oscillator(cli, own_circuit, tmp_path):
    words = "env=circuit", f"env.file={own_circuit(NESTED_MILLER, NESTED_FILE)}"
    cli("size", *words, "least=current", "budget=10000", "out=a.cir")
    summary = json.loads((tmp_path / "a.json").read_text())
    assert summary["verified"] and summary["specs"]["ibias"] < 100e-6
    assert not grows_as_a_follower(summary["parameters"].values())
