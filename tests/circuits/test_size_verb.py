"""`size`, on runs so short that the search has to finish most cases."""

import json
import re
import shutil
import subprocess
from contextlib import nullcontext
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from orchestrator.cli import main
from orchestrator_circuits.baselines.designs_seen import DesignLog
from orchestrator_circuits.circuit.area import gate_area
from orchestrator_circuits.circuit.figures import engineering
from orchestrator_circuits.ngspice.session import LIBRARY_VARIABLE
from orchestrator_circuits.size.refine import refine
from orchestrator_circuits.specs.margins import shortfall
from orchestrator_circuits.spice.expressions import parse_number
from orchestrator_circuits.table.bench import TableBench

TINY = [
    *("train.steps=64", "train.test=false", "env.num_envs=4", "env.validation_cases=2"),
    *("algo.rollout_steps=16", "algo.epochs=1", "algo.minibatch_size=64"),
]
SPEC = ["gain=300", "ugbw=20MHz", "phm=60", "ibias=1mA"]
DIVIDER = """A divider on a negative input, beside a load on the supply
.param top=1k low=1k
vdd vdd 0 1
rload vdd 0 {low}
vin in 0 dc -1 ac 1
rtop in out {top}
rlow out 0 {low}
c1 out 0 1n
"""
DIVIDER_FILE = """
format: 1
netlist: divider.cir
parameters:
  top: {low: 100, high: 5k, step: 100}
  low: {low: 100, high: 5k, step: 100}
specs:
  bandwidth: {at_least: [100k, 200k]}
  out: {measure: voltage, within: [-0.6, -0.4]}
  ibias: {at_most: 5mA}
corners:
  supply: [100%, 110%]
"""


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """The `output_dir=` word for the runs `opamp`, `divider` and `cartpole`."""
    folder = tmp_path_factory.mktemp("size")
    (folder / "divider.cir").write_text(DIVIDER)
    (folder / "divider.yaml").write_text(DIVIDER_FILE)
    own = ["env=circuit", f"env.file={folder}/divider.yaml", "env.formulation=families"]
    hinted = ["env=opamp", "preset=opamp_hints"]
    envs = {"opamp": hinted, "divider": [*own, "env.survey_budget=1000"], "cartpole": []}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("orchestrator.training.experiment.tracked", lambda run: nullcontext())
        patch.setattr("orchestrator.training.experiment.store_name", lambda: "none")
        for name, words in envs.items():
            assert main([*words, *TINY, f"name={name}", f"output_dir={folder}"]) == 0
    return f"output_dir={folder}"


def run_alone(path):
    said = subprocess.check_output(["ngspice", "-b", path], text=True, stderr=subprocess.STDOUT)
    return {name: float(text) for name, text in re.findall(r"^(\w+) = (\S+)$", said, re.M)}


def sizes(said):
    rows = said.partition("parameter  size")[2].split("\n\n")[0].splitlines()[2:]
    return {name: parse_number(text) for name, text in map(str.split, rows)}


def test_the_netlist_runs_alone_and_holds_the_printed_sizes(cli, runs, opamp, table, tmp_path):
    said = cli("size", "run=opamp", runs, *SPEC, "out=sized/amp.cir").stdout
    assert "The policy missed the spec in 30 simulations.\nA local search" in said
    assert "Verified on ngspice: every spec is met." in said
    printed = run_alone(tmp_path / "sized/amp.cir")
    specs = np.array([printed[name] for name in opamp.specs])
    assert shortfall(specs, np.array([300, 20e6, 60, 1e-3]), opamp.signs) == 0
    values = np.array([list(sizes(said).values())])
    np.testing.assert_allclose(table.simulate(values).specs[0], specs, rtol=1e-3)
    margin = float(re.search(r"^ugbw .* (\S+) %", said, re.M)[1])
    assert margin == pytest.approx(100 * (printed["ugbw"] / 20e6 - 1), abs=0.02)
    assert (tmp_path / "sized/amp_bode.png").read_bytes().startswith(b"\x89PNG")


def test_a_spec_that_the_policy_meets_needs_no_search(cli, runs):
    said = cli("size", "run=divider", runs, "BW=1kHz", "target_out=-0.99..-0.01").stdout
    assert "The policy met the spec in 1 simulation.\n\nparameter" in said


def test_an_impossible_spec_names_what_blocks_it(cli, runs, tmp_path):
    words = "gain=100dB", "ugbw=1MHz", "phm=45", "ibias=10mA", "budget=5000", "out=amp.cir"
    said = cli("size", "run=opamp", runs, *words, code=1).stdout
    assert "gain is 100000 V/V, and the policy was trained on 200 V/V to 600 V/V" in said
    assert "found no design that meets it in 5,000 simulations" in said
    assert re.search(r"^Blocking: gain is .*must be at least 1e\+05 \(100.0 dB\)", said, re.M)
    assert "* The spec is not met" in (tmp_path / "amp.cir").read_text()
    assert 400 < run_alone(tmp_path / "amp.cir")["gain"] < 1e5


def test_no_budget_leaves_the_policy_alone(cli, runs):
    assert "search" not in cli("size", "run=opamp", runs, *SPEC, "budget=0", code=1).stdout


def test_the_least_area_is_less_and_still_holds(cli, runs, opamp):
    def area(*words):
        said = cli("size", "run=opamp", runs, *SPEC, "budget=20000", *words).stdout
        return gate_area(opamp, np.array([list(sizes(said).values())]))[0]

    assert area("least=area") < 0.7 * area()


def test_the_least_current_over_corners_and_a_range_is_the_true_least(cli, runs, tmp_path):
    words = "bandwidth=150kHz", "least=current", "budget=3000", "out=d.cir"
    said = cli("size", "run=divider", runs, *words).stdout
    allowed = [
        low
        for top, low in product(range(100, 5001, 100), repeat=2)
        if 0.401 < low / (top + low) < 0.599 and (1 / top + 1 / low) / (2e-9 * np.pi) > 150.15e3
    ]
    assert sizes(said)["low"] == max(allowed)
    assert re.search(r"^ibias .* 110pct +met", said, re.M)
    assert "every spec is met at every corner" in said
    usual, high = (run_alone(tmp_path / name) for name in ("d.cir", "d.110pct.cir"))
    assert usual["ibias"] == pytest.approx(1 / max(allowed), rel=1e-4)
    assert high["ibias"] == pytest.approx(1.1 * usual["ibias"], rel=1e-4)


def test_ngspice_has_the_last_word(cli, runs, monkeypatch, tmp_path):
    simulate = TableBench.simulate

    def flattering(self, values):
        results = simulate(self, values)
        return replace(results, specs=results.specs * [1.3, 1, 1, 1])

    monkeypatch.setattr(TableBench, "simulate", flattering)
    words = "bandwidth=150kHz", "least=current", "budget=2000", "out=d.cir"
    assert "plain ngspice gives" in cli("size", "run=divider", runs, *words, code=2).stderr
    said = cli("size", "run=divider", runs, *words, "env.cross_check=false").stdout
    assert re.search("On ngspice that design missed bandwidth. .* met the spec there", said)
    assert run_alone(tmp_path / "d.cir")["bandwidth"] >= 150e3


def test_no_run_is_needed_and_the_files_hold_the_design(cli, tmp_path):
    said = cli("size", "env=opamp", *SPEC, "out=amp.cir").stdout
    assert said.startswith("A search met the spec") and "Verified on ngspice" in said
    summary = json.loads((tmp_path / "amp.json").read_text())
    assert list(summary) == ["format", "verified", "parameters", "specs", "simulations"]
    assert (summary["format"], summary["verified"]) == (1, True)
    assert summary["specs"] == run_alone(tmp_path / "amp.cir")
    assert summary["parameters"] == pytest.approx(sizes(said), rel=1e-12, abs=0)
    assert summary["simulations"]["table"] > summary["simulations"]["ngspice"] > 0
    lines = (tmp_path / "amp.params").read_text().splitlines()
    pairs = (re.fullmatch(r"\.param (\w+)=(\S+)", line).groups() for line in lines)
    assert {name: parse_number(text) for name, text in pairs} == sizes(said)

    cli("size", "env=opamp", *SPEC, "gain=100dB", "budget=300", "out=amp.cir", code=1)
    assert json.loads((tmp_path / "amp.json").read_text())["verified"] is False
    (tmp_path / "mine.params").write_text(".param cc=1p")
    assert "did not write it" in cli("size", "env=opamp", *SPEC, "out=mine.cir", code=2).stderr
    assert "env=circuit env.file=" in cli("size", *SPEC, code=2).stderr


def test_a_design_that_the_run_stored_is_a_start(cli, runs, tmp_path):
    shutil.copytree(f"{runs.partition('=')[2]}/runs/divider", tmp_path / "divider")
    words = "size", "run=./divider", "bandwidth=3MHz", "ibias=20mA", "budget=1"
    assert "meets it.\n" not in cli(*words, code=1).stdout
    log = DesignLog(next(tmp_path.glob("divider/inputs/*")) / "seen")
    log.add(np.array([[0, 0]]), np.array([[3.18e6, -0.5, -0.5, 0.011]]))
    log.flush()
    said = cli(*words).stdout
    assert "A design that the run stored meets it." in said
    assert sizes(said) == {"top": 100, "low": 100}


def test_a_circuit_that_the_tables_refuse_is_sized_on_ngspice(cli, own_circuit):
    lines = ".param k=1\nvin in 0 ac 1\nb1 out 0 v={k*10}*v(in)\nr1 out 0 1k"
    path = own_circuit(lines, "parameters: {k: [1, 9]}\nspecs: {gain: {within: [65, 75]}}")
    said = cli("size", "env=circuit", f"env.file={path}").stdout
    assert "The search runs on ngspice" in said and sizes(said) == {"k": 7}


def test_simulate_shows_one_design_on_both_simulators(cli, runs, tmp_path):
    said = cli("simulate", "run=divider", runs, "TOP=7.5k", "out=d.json").stdout
    assert sizes(said) == {"top": 7500, "low": 1000}
    assert re.search(r"^bandwidth +180.4 kHz +180.4 kHz +[+-]0.00 %", said, re.M)
    assert re.search(r"^ibias +1.1 mA +1.1 mA .* 110pct +at most 5 mA +met", said, re.M)
    assert re.search(r"^out .* at most -400 mV +MISSED", said, re.M)
    wanted = {"bandwidth": 8.5e3 / 7.5e6 / 2e-9 / np.pi, "out": -1 / 8.5, "ibias": 1.1e-3}
    for words, name in ((), "ngspice"), (["simulator=table"], "table"):
        cli("simulate", "run=divider", runs, "top=7.5k", "out=d.json", *words)
        content = json.loads((tmp_path / "d.json").read_text())
        assert content["specs"] == pytest.approx(wanted, rel=1e-4)
        assert (content["simulator"], content["parameters"]) == (name, {"top": 7500, "low": 1000})
    for word, message in {
        "tpo=1k": "Did you mean 'top'",
        "top=1M": "ambiguous",
        "top=-1": "must be positive",
        "out=d.txt": "must end in .json",
    }.items():
        assert message in cli("simulate", "run=divider", runs, word, code=2).stderr


def test_the_program_or_the_library_verifies_or_it_is_said(cli, runs, monkeypatch, tmp_path):
    words = "size", "run=divider", runs, "bandwidth=150kHz", "out=d.cir"
    by_program = cli(*words).stdout
    monkeypatch.setenv("PATH", str(tmp_path))
    assert cli(*words).stdout == by_program
    monkeypatch.setenv(LIBRARY_VARIABLE, str(tmp_path / "absent.so"))
    said = cli(*words).stdout
    assert "NOT VERIFIED: ngspice is not installed" in said and "Verified" not in said
    assert "* NOT VERIFIED" in (tmp_path / "d.cir").read_text()

    (tmp_path / "ngspice").write_text("#!/bin/sh\necho out of licences >&2\n")
    (tmp_path / "ngspice").chmod(0o755)
    said = cli(*words).stdout
    assert re.search("NOT VERIFIED: .* out of licences", said)
    assert sizes(said) == sizes(by_program)


def test_a_moved_run_sizes_alike_without_a_survey(cli, runs, monkeypatch, tmp_path):
    before = cli("size", "run=divider", runs, "bandwidth=150kHz").stdout
    shutil.copytree(f"{runs.partition('=')[2]}/runs/divider", tmp_path / "divider")
    monkeypatch.setattr("orchestrator_circuits.envs.survey.survey", None)
    assert cli("size", "run=./divider", "bandwidth=150kHz").stdout == before


def test_a_warm_start_keeps_the_families_that_its_policy_moves_in(cli, runs, untracked, tmp_path):
    source = tmp_path.joinpath(runs.partition("=")[2], "runs/divider")
    words = "env=circuit", f"env.file={source.parents[1]}/divider.yaml", *TINY
    said = cli(*words, f"train.init_from={source}", "name=next").stderr
    assert "From train.init_from: env.families=" in said
    theirs, ours = (next(run.rglob("families.json")) for run in (source, tmp_path / "outputs"))
    assert ours.read_text() == theirs.read_text()
    assert "another circuit" not in cli("evaluate", "run=next", "count=2").stderr
    words = "env=opamp", "preset=opamp_thorough", *TINY, f"train.init_from={source.parent}/opamp"
    assert "algo.hidden_sizes=[64,64] env.formulation=log_moves" in cli(*words).stderr


def test_a_changed_circuit_is_surveyed_again(cli, runs, untracked, tmp_path):
    source = tmp_path.joinpath(runs.partition("=")[2], "runs/divider")
    (tmp_path / "wire.cir").write_text("cwire out 0 2n\n")
    copy = shutil.copytree(source, tmp_path / "copy")
    scoring = "evaluate", f"run={copy}", "count=2", "env.parasitics=wire.cir"
    assert "Add env.families=null" in cli(*scoring).stderr
    assert "another circuit" not in cli(*scoring, "env.families=null").stderr

    def top_resistance(name, *more):
        words = "env=circuit", f"env.file={source.parents[1]}/divider.yaml", *TINY, *more
        cli(*words, "env.parasitics=wire.cir", f"train.init_from={source}", f"name={name}")
        path = next((tmp_path / "outputs/runs" / name).rglob("families.json"))
        families = json.loads(path.read_text())
        return np.exp(np.array(families["centres"])[:, -2] @ families["weights"])

    # Three times the capacitance needs less resistance for the same bandwidth.
    assert top_resistance("anew") < 0.8 * top_resistance("kept", "env.survey_again=false")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (SPEC[:3], "Add ibias="),
        ([*SPEC, "ugbw=20M"], "ambiguous"),
        ([*SPEC, "pm=45"], "'phm' is given twice"),
        ([*SPEC, "dB"], "no space before a unit"),
        ([*SPEC, "gian=3"], "Did you mean 'gain'"),
        ([*SPEC, "lest=area"], "Did you mean 'least'"),
        ([*SPEC, "least=power"], "area, current"),
        ([*SPEC, "out=amp.png"], "must end in .cir"),
        ([*SPEC, "out=mine.cir"], "`size` did not write it"),
        (["run=divider", "bandwidth=1k", "least=area"], "no transistors"),
        ([*SPEC, "run=cartpole"], "not a circuit"),
    ],
)
def test_a_mistake_is_explained_and_nothing_is_written(cli, runs, tmp_path, words, message):
    (tmp_path / "mine.cir").write_text(DIVIDER)
    assert message in cli("size", "run=opamp", runs, *words, code=2).stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"mine.cir": DIVIDER}


@pytest.mark.parametrize("budget", [1, 17, 3000])
def test_a_search_keeps_to_its_budget_and_returns_the_best_that_it_saw(opamp, table, budget):
    targets, seen = np.array([1e4, 20e6, 60, 1e-4]), []

    class Watched:
        def simulate(self, values):
            results = table.simulate(values)
            seen.extend(shortfall(results.specs, targets, opamp.signs))
            return results

    found = refine(opamp, Watched(), targets, opamp.grid.start, budget)
    assert (found.met, found.simulations, len(seen)) == (False, budget, budget)
    specs = table.simulate(opamp.grid.values(found.design[None])).specs
    assert shortfall(specs, targets, opamp.signs) == min(seen)


def test_spice_reads_a_printed_size_as_it_is():
    for value in [*10 ** np.random.default_rng(0).uniform(-20, 14, 300), 999.9999999999, 1e6]:
        assert parse_number(engineering(value)) == pytest.approx(value, rel=1e-8, abs=0)
    assert [engineering(999.96e3, "Hz"), engineering(-0.5, "V")] == ["1 MHz", "-500 mV"]
