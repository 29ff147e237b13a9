"""Random variation: its slopes and its draws, beside formulas and beside plain ngspice."""

import json
import re
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from kit_lines import BINNED, CONTINUOUS, gf180
from plain_ngspice import plain
from scipy.stats import binom, binomtest

from orchestrator_circuits.circuit.loading import load_circuit
from orchestrator_circuits.circuit.simulator import Results
from orchestrator_circuits.table.mismatch import MismatchBench
from orchestrator_circuits.variation.benches import deviations_on_ngspice
from orchestrator_circuits.variation.draws import YieldGoal, yield_interval
from orchestrator_circuits.variation.spread import at_yield, variances

VOLTS = "parameters: {k: [1, 4]}\nspecs: {vout: {at_most: 12}}\n"
# One ampere through all of these, so that their variances add.
LADDER = """.param k=2
.param each=agauss(1,0.3,3) drawn=agauss(1,0.2,1) once=drawn
.option seed=5
.func around(x, by) {limit(x, by)}
.subckt Leg a b scale=1
R1 a b {gauss(1, 0.1, 1)*scale}
.ends
.subckt pair a b
Xa a m Leg scale={k}
V1 m n 0
Xb n b Leg
.ends
I1 0 out 1
Xpair out n1 pair
Reach1 n1 n2 {each}
Reach2 n2 n3 {each}
Ronce n3 n5 {2*once}
Rown n5 n6 {around(k-1, 0.1)}
Rtwin n6 n4 {around(1, 0.2)}
Rflat n4 0 {aunif(2, 0.3)+unif(2, 0.15)}
"""
LADDER_VARIANCES = {"Xpair.Xa": 0.04, "Xpair.Xb": 0.01, "Reach1": 0.01, "Reach2": 0.01}
LADDER_VARIANCES |= {"drawn": 0.16, "Rflat": 0.06, "Rown": 0.01, "Rtwin": 0.04}


@pytest.fixture
def simulate(cli, tmp_path):
    def run(path, *words):
        words = "env=circuit", f"env.file={path}", "simulator=ngspice", "out=d.json", *words
        said = cli("simulate", *words)
        return json.loads((tmp_path / "d.json").read_text())["monte_carlo"], said

    return run


def test_draws_and_shares_are_those_of_the_formulas(own_circuit, simulate):
    found, said = simulate(own_circuit(LADDER, VOLTS), "monte_carlo=1500", "vout=13.5")
    own, total = found["specs"]["vout"], sum(LADDER_VARIANCES.values())
    assert own["contributions"] == pytest.approx(
        {k: v / total for k, v in LADDER_VARIANCES.items()}
    )
    assert own["mean"] == pytest.approx(13, abs=0.05)
    assert own["deviation"] == pytest.approx(total**0.5, rel=0.06)
    assert re.search(r"^vout +13 V ", said.stdout, re.M), "the nominal value"
    assert sum(own["histogram"]["counts"]) == found["draws"] == 1500
    assert found["yield"] == 1 - own["misses"] / 1500 == pytest.approx(0.804, abs=0.035)
    assert found["interval"] == pytest.approx(binomtest(1500 - own["misses"], 1500).proportion_ci())
    assert re.search(r"^vout .*\|.{24}\|.* drawn 47 %, Rflat 18 %", said.stdout, re.M)


def test_a_seed_gives_the_same_dies_on_any_cores_and_at_every_corner(
    own_circuit, simulate, monkeypatch
):
    path = own_circuit(LADDER, VOLTS)
    first = simulate(path, "monte_carlo=20")[0]
    assert simulate(path, "monte_carlo=20", "seed=1")[0]["specs"] != first["specs"]
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    own_circuit(LADDER, VOLTS + "corners: {temperature: [0, 50, 100]}")
    assert simulate(path, "monte_carlo=20")[0] == first


def test_a_testbench_is_drawn_and_a_span_of_targets_has_no_yield(own_circuit, simulate):
    lines = ".param k=2\nI1 0 out 1\nR1 out 0 {agauss(k, 0.1, 1)}\n.dc I1 0 2 1\n"
    lines += ".meas dc twice find v(out) at=2"
    path = own_circuit(lines, "parameters: {k: [1, 4]}\nspecs: {twice: {at_most: [4, 5]}}")
    found, said = simulate(path, "monte_carlo=200")
    assert found["specs"]["twice"]["deviation"] == pytest.approx(0.2, rel=0.2)
    assert found["specs"]["twice"]["contributions"] == {"R1": 1}
    assert found["yield"] is None and "The yield leaves out twice" in said.stdout


def test_a_testbench_has_dies_of_its_own(own_circuit, simulate, tmp_path):
    lines = ".param k=2\nI1 0 out 1\nR1 out 0 {agauss(k, 0.1, 1)}\n"
    (tmp_path / "tb.cir").write_text(f"title\n{lines}.dc I1 0 2 1\n.meas dc own find v(out) at=1")
    specs = "specs: {vout: {at_most: 2}, own: {at_most: 2}}"
    path = own_circuit(lines, f"testbenches: [tb.cir]\nparameters: {{k: [1, 4]}}\n{specs}")
    assert simulate(path, "monte_carlo=300")[0]["yield"] == pytest.approx(0.25, abs=0.08)


@pytest.mark.parametrize("verb", [["simulate", "monte_carlo=50"], ["size", "yield=99%"]])
def test_a_card_with_no_mismatch_gives_no_yield(cli, own_circuit, verb):
    targets = "gain=300", "ugbw=20MHz", "phm=60", "ibias=1mA"
    said = cli(*verb, "env=opamp", *targets, code=2)
    assert "generic.lib has no mismatch model" in said.stderr and "%" not in said.stdout
    path = own_circuit(".param k=2 on=0\nI1 0 out 1\nR1 out 0 {k+on*agauss(0,1,1)}", VOLTS)
    said = cli(*verb, "env=circuit", f"env.file={path}", code=2)
    assert "its random functions change nothing" in said.stderr


def stage(device, size, volts):
    """A transistor at a fixed bias, whose current is the spec."""
    return f".param k=2\nXM1 vdd g 0 0 {device} {size}\nVDD vdd 0 1\nVG g 0 {volts}\n"


NFET = "sky130_fd_pr__nfet_01v8"
CURRENT = "parameters: {k: [2, 3]}\nspecs: {ibias: {at_most: 1mA}}\n"
KIT_CASES = {
    "gf180": gf180("typical") + stage("nmos_3p3", "W={k*1u} L=0.3u", 0.8),
    "sky130 with mult": CONTINUOUS + stage(NFET, "W=2 L=0.6 m={k} mult={k}", 0.7),
    "sky130 with fingers": CONTINUOUS + stage(NFET, "W={2*k} L=0.6 nf={k}", 0.9),
    "binned, weak": BINNED + stage(NFET, "W={k+0.1} L=0.6", 0.45),
    "binned, strong": BINNED + stage(NFET, "W={k+0.1} L=0.6", 1.1),
    "resistor": CONTINUOUS.replace("\n", "\n.param k=2\nVDD vdd 0 1\n")
    + "XR1 vdd 0 0 sky130_fd_pr__res_high_po W=1 L={k}\n",
}


@pytest.mark.usefixtures("kits")
@pytest.mark.parametrize("case", KIT_CASES)
def test_the_tables_vary_as_the_kit_does(own_circuit, case):
    path, values = own_circuit(KIT_CASES[case], CURRENT), np.array([3.0])
    circuit, random = (load_circuit(path, variation=each) for each in ("none", "mismatch"))
    theirs = deviations_on_ngspice(random, values[None])[0, 0, 0]
    with closing(MismatchBench(replace(circuit, only_design=values), random)) as bench:
        sloped = variances(circuit, *bench.nudged(values[None])).sum() ** 0.5
        drawn = bench.draws(values, np.random.default_rng(0).normal(size=(20_000, 1))).specs
    assert theirs > 1e-3 * drawn.mean()
    assert [sloped, drawn.std()] == pytest.approx([theirs] * 2, rel=0.05)


@pytest.mark.usefixtures("kits")
def test_a_kit_is_drawn_as_plain_ngspice_draws_it(cli, own_circuit, simulate):
    lines = KIT_CASES["gf180"] + "M2 vdd 0 0 0 nmos_3p3 W=1u L=1u\n"
    loop = "let sum = 0\nlet squares = 0\nsetseed 1\nrepeat 300\nreset\nop\n"
    loop += (
        "let sum = sum - i(vdd) / 300\nlet squares = squares + i(vdd)^2 / 300\ndestroy all\nend\n"
    )
    loop += "let deviation = sqrt(squares - sum^2)\nprint deviation\n"
    theirs = plain(f"title\n{lines}.control\n{loop}.endc\n.end")["deviation"]
    path = own_circuit(lines, CURRENT)
    found, said = simulate(path, "monte_carlo=300")
    assert found["specs"]["ibias"]["deviation"] == pytest.approx(theirs, rel=0.2)
    assert "no mismatch model, so the yield may be too high: M2" in said.stderr
    assert "Mismatch was on" not in said.stderr

    wider = simulate(path, "monte_carlo=60", "process_variation=true")[0]
    assert wider["specs"]["ibias"]["deviation"] > 2 * theirs
    assert next(iter(wider["specs"]["ibias"]["contributions"])) == "process"
    words = "simulate", "env=circuit", f"env.file={path}", "monte_carlo=9", "process_variation=true"
    assert "no model of it at the corner" in cli(*words, "env.process=ss", code=2).stderr


def test_the_tables_refuse_variation_that_they_lack(cli, own_circuit):
    path = own_circuit(".param k=2\nI1 0 out 1\nR1 out 0 {agauss(k, 1, 1)}", VOLTS)
    words = "env=circuit", f"env.file={path}", "simulator=table"
    assert "varies in another way" in cli("simulate", *words, "monte_carlo=9", code=2).stderr


def test_a_design_at_its_yield_loses_no_more_than_is_allowed(own_circuit):
    amplifier = "amplifier: {subcircuit: a, pins: [minus, plus, output], supply: 1, load: 1p}\n"
    specs = (
        "{gain: {at_least: 1}, offset: {at_most: 1}, cmrr: {at_least: 1dB}, power: {at_most: 1}}"
    )
    lines = ".param k=2\n.subckt a m p o\ne1 o 0 p m {k}\n.ends"
    circuit = load_circuit(
        own_circuit(lines, f"{amplifier}parameters: {{k: [1, 4]}}\nspecs: {specs}")
    )
    rng = np.random.default_rng(0)
    for _ in range(20):
        deviations, allowed = rng.uniform(0.1, 1, 4), rng.uniform(0.002, 0.05, 4)
        middle = np.array([10, *rng.uniform(0, 2, 2) ** 2, 10])

        def measured(signed):
            return np.stack(
                [signed[..., 0], abs(signed[..., 1]), abs(1 / signed[..., 2]), signed[..., 3]], -1
            )

        nominal = Results(measured(middle)[None], np.empty((1, 0)))
        moved = measured(middle + np.array([[1], [-1]]) * deviations)[None, None]
        assert variances(circuit, nominal.specs, moved)[0, 0] == pytest.approx(deviations**2)
        limits = at_yield(circuit, nominal, deviations[None, None], np.ones(4), allowed).specs[0]
        dies = measured(middle + deviations * rng.normal(size=(200_000, 4)))
        assert ((dies - limits) * circuit.signs < 0).mean(axis=0) == pytest.approx(allowed, rel=0.2)
        # Dealt out by need, the same total is enough for these limits.
        together = at_yield(circuit, nominal, deviations[None, None], limits, 1.2 * allowed.sum())
        assert together.risks[0] == pytest.approx(allowed, rel=1e-3)
        assert ((together.specs[0] - limits) * circuit.signs > 0).all()


@pytest.mark.parametrize(
    ("wanted", "count", "most", "least"),
    [(0.9, 400, 28, 36), (0.99, 4000, 27, 368), (0.999, 40_000, 27, 3688)],
)
def test_the_aim_passes_its_verification_19_times_in_20(wanted, count, most, least):
    goal = YieldGoal.of(wanted, None)
    assert (goal.count, goal.least_count) == (count, least)
    assert yield_interval(count, most)[0] >= wanted > yield_interval(count, most + 1)[0]
    assert yield_interval(least, 0)[0] >= wanted > yield_interval(least - 1, 0)[0]
    assert binom.cdf(most, count, goal.allowed) == pytest.approx(0.95)
