"""A user's circuit file: its defaults, its mistakes, and the copy that a run keeps."""

import random
import shutil
from contextlib import suppress
from pathlib import Path

import pytest

from orchestrator import UserError
from orchestrator_circuits.circuit.circuit import LIBRARY
from orchestrator_circuits.circuit.loading import load_circuit
from orchestrator_circuits.envs.task import CircuitTask
from orchestrator_circuits.ngspice.standalone import design_deck
from orchestrator_circuits.spice.netlist import parse_netlist

EXAMPLE = Path(__file__).parents[2] / "examples" / "own_circuit"
STAGE = ".param k=2 r=5k\nvdd vdd 0 1\nvin in 0 ac 1\ng1 out 0 in 0 {k*1m}\nr1 out vdd {r}\n"
GRID = "parameters: {k: [1, 9]}\n"
GAIN = "specs: {gain: {at_least: 5}}\n"


def test_the_essentials_are_enough(own_circuit):
    rest = "Parameters: {K: [1, 9], r: [10 kΩ, 1Meg]}\nspecs: {Gain: {at_least: [20 dB, 100]}}"
    description = load_circuit(own_circuit(STAGE, rest)).description
    assert (description.output, description.supply, description.watch) == ("out", "vdd", ["out"])
    assert [tuple(dict(each).values()) for each in description.parameters.values()] == [
        (1, 9, 1, 2),
        (1e4, 1e6, 1e3, 1e5),
    ]
    assert dict(description.sets["default"]["gain"]) == {"low": 10, "high": 100, "log": True}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_files_read_the_same_however_they_are_saved(tmp_path, encoding):
    for name in ("my_amp.cir", "my_amp.yaml"):
        text = (EXAMPLE / name).read_text().replace("\n  ", "\n\t").replace("50u", "50 µm")
        (tmp_path / name).write_text(text, encoding, newline="\r\n")
    assert load_circuit(tmp_path / "my_amp.yaml") == load_circuit(EXAMPLE / "my_amp.yaml")


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        (GRID, "it needs 'specs:'"),
        (GRID + GAIN + "ouput: out", "Did you mean 'output'"),
        (GRID + GAIN + "output: outt", "Unknown node 'outt'. Did you mean 'out'"),
        (GRID + GAIN + "supply: vcc", "Unknown voltage source 'vcc'"),
        (GRID + GAIN + "format: 2", "has format 2"),
        (GRID + GAIN + GAIN, "line 4: each key must be a new name"),
        (GAIN + "parameters: {kk: [1, 9]}", "parameters.kk.*Did you mean 'k'"),
        (GAIN + "parameters: {k: [9, 1]}", "low must be below high"),
        (GAIN + "parameters: {k: [0, 1]}", r"parameters\.k\.low"),
        (GAIN + "parameters: {r: [1k, 1M]}", "'1M' is ambiguous"),
        (GAIN + "parameters: {k: 3}", r"\[low, high\]"),
        (GRID + "specs: {gain: 5}", "specs.gain.*at_least"),
        (GRID + "specs: {gain: {goal: at_least}}", "specs.gain: it has no target"),
        (GRID + "specs: {slew: {at_least: 5}}", "no measure and no .meas"),
        (GRID + "specs: {ugbw: {at_least: 20M}}", "MHz or Meg"),
        (GRID + "specs: {gain: {at_least: [9, 2]}}", "lower target must come first"),
        (GRID + "specs: {vout: {within: [2, 1]}}", "lower end must lie below"),
        (GRID + "specs: {k: {measure: gain, at_least: 1}}", "two columns"),
        (GRID + "specs: {idd: {at_most: {times_least: 2}}}", "among others"),
        (GRID + GAIN + "corners: {process: ss}", "'ss' is not a .lib section"),
        (GRID + GAIN + "corners: {parameters: {k: 1}}", "fixed .param"),
        (GRID + GAIN + "corners: {supply: 10%}", "from 50%"),
        (GRID + GAIN + "corners: {temperature: 400}", "-200 to 300"),
        (GRID + GAIN + f"corners: {{supply: {list(range(2001))}}}", "at most 2,000"),
        pytest.param("a: " + "[" * 5000, "nest at most 20 deep", id="deep"),
        pytest.param("a: &a [*a]", "the limits are", id="endless"),
        pytest.param(
            "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9)),
            "the limits are",
            id="aliases",
        ),
        pytest.param("#" * 100_001, "over the limit", id="huge"),
        (GRID + GAIN + "watch: !!python/name:os.getcwd x", "Unknown|valid list"),
    ],
)
def test_a_mistake_is_explained(own_circuit, rest, message):
    with pytest.raises(UserError, match=message):
        load_circuit(own_circuit(STAGE, rest))


def test_a_cards_own_names_and_sections_can_be_chosen(tmp_path):
    card = tmp_path / "pdk.lib"
    card.write_text(".lib TT\n.model N_A nmos level=1\n.model P_A pmos level=1\n.endl\n")
    with pytest.raises(UserError, match=r"Set env\.process= to one of tt"):
        CircuitTask(builtin="opamp", models=card)
    with pytest.raises(UserError, match=r"n_a, p_a.*env\.nmos="):
        CircuitTask(builtin="opamp", models=card, process="tt")
    task = CircuitTask(builtin="opamp", models=card, process="TT", nmos="N_A", pmos="p_a")
    assert [line.model for line in task.circuit.corners[0].card] == ["nmos", "pmos"]


def test_a_process_replaces_one_section_and_a_run_keeps_the_others(own_circuit, tmp_path):
    sections = {"res": ".param sheet=1", "tt": ".include tt.inc", "ss": ".include ss.inc"}
    (tmp_path / "pdk.lib").write_text(
        "".join(f".lib {k}\n{v}\n.endl\n" for k, v in sections.items())
    )
    (tmp_path / "tt.inc").write_text(".param speed=2")
    (tmp_path / "ss.inc").write_text(".param speed=3")
    lines = f"{STAGE}.lib pdk.lib res\n.lib pdk.lib tt\nr2 out 0 {{sheet*speed}}"
    task = CircuitTask(file=own_circuit(lines, GRID + GAIN))
    task.keep_files(tmp_path / "kept")
    values = load_circuit(task.file, process="ss").corners[0].outline.values({})
    assert (values["sheet"], values["speed"]) == (1, 3)


def test_a_test_bench_that_would_mislead_is_named(own_circuit, caplog):
    load_circuit(own_circuit(STAGE, GRID + GAIN))
    assert not caplog.text
    load_circuit(own_circuit(STAGE + "vminus n 0 dc 1 ac 1 180", GRID + GAIN))
    assert "add up to 2" in caplog.text
    with pytest.raises(UserError, match="would leave out 'v2'"):
        load_circuit(own_circuit(STAGE + "v2 vss! 0 -1", GRID + "specs: {power: {at_most: 1}}"))


def test_parasitics_add_elements_and_replace_their_namesakes():
    task = CircuitTask(file=EXAMPLE / "my_amp.yaml", parasitics=EXAMPLE / "layout.cir")
    nodes = {each.name: each.nodes for each in parse_netlist(task.circuit.outline).elements}
    assert (nodes["m5"][2], nodes["rfoot"], len(nodes)) == ("foot", ("foot", "0"), 14)


@pytest.mark.parametrize("netlist", ["amp.cir", "../../outside.cir"])
def test_a_runs_files_name_only_each_other(tmp_path, netlist):
    inputs = tmp_path / "run" / "inputs"
    inputs.mkdir(parents=True)
    (tmp_path / "outside.cir").write_text(f"* title\n{STAGE}")
    (inputs / "amp.cir").write_text("title\n.include ../../outside.cir")
    (inputs / "circuit.yaml").write_text(f"netlist: {netlist}\n{GRID}{GAIN}")
    assert load_circuit(inputs / "circuit.yaml").specs == ("gain",)
    (tmp_path / "run" / "config.yaml").touch()
    with pytest.raises(UserError, match="may name only others"):
        load_circuit(inputs / "circuit.yaml")


def test_damaged_circuits_load_or_are_refused(tmp_path):
    originals = {name: (LIBRARY / name).read_text() for name in ("ota.yaml", "ota.cir")}
    originals["ota.yaml"] += "corners: [{process: tt, supply: [90%, 1], temperature: 0}]\n"
    originals["ota.cir"] += ".tran 1n 1u\n.meas tran phm when v(out)={len*2} rise=1\n"
    shutil.copy(LIBRARY / "generic.lib", tmp_path)
    pieces = [*"{}[]()'\"=+*&.:,-%\n 0e", "", "1e999", "\n.ends\n", "\n.lib ", "~", ": {}"]
    rng, loaded = random.Random(0), 0
    for _ in range(150):
        texts = {name: list(text) for name, text in originals.items()}
        for text in rng.choices(list(texts.values()), k=rng.choice([1, 1, 3])):
            at = rng.randrange(len(text))
            text[at : at + rng.choice([0, 1, 1, 5])] = [rng.choice(pieces)]
        for name, text in texts.items():
            (tmp_path / name).write_text("".join(text))
        with suppress(UserError):
            circuit = load_circuit(tmp_path / "ota.yaml")
            design_deck(circuit, circuit.grid.values(circuit.grid.start))
            parse_netlist(circuit.outline).scope({})
            loaded += 1
    assert 15 < loaded < 120


def test_a_run_outlives_its_files_and_its_place(cli, untracked, tmp_path, monkeypatch):
    mine = tmp_path / "my files"
    for name, text in {
        "amp.yaml": f"netlist: a/Amp.cir\nmodels: b/amp.cir\n{GRID}{GAIN}",
        "a/Amp.cir": f'title\n{STAGE}.include\n+ "../b/more loads.inc"',
        "b/more loads.inc": "r2 out 0 {load}",
        "b/amp.cir": ".lib tt\n.param load=5k\n.endl\n.lib ss\n.param load=3k\n.endl",
        "corners.yaml": "corners: {process: [tt, ss]}",
        "layout.cir": "r3 out 0 15k",
    }.items():
        (mine / name).parent.mkdir(exist_ok=True)
        (mine / name).write_text(text)
    files = ("file", "amp.yaml"), ("corners", "corners.yaml"), ("parasitics", "layout.cir")
    cli(
        *("env=circuit", "name=run", *(f"env.{key}='my files/{name}'" for key, name in files)),
        *("env.num_envs=64", "env.survey_budget=1000", "train.steps=1024", "env.test_cases=2"),
    )
    shutil.rmtree(mine)
    moved = shutil.move(tmp_path / "outputs" / "runs" / "run", tmp_path / "elsewhere")
    monkeypatch.chdir(moved)
    cli("size", f"run={moved}", f"out={tmp_path / 'sized.cir'}")
    cli("evaluate", f"run={moved}", "simulator=ngspice", f"out={tmp_path / 'cases.csv'}")
    header, row, _ = (line.split(",") for line in (tmp_path / "cases.csv").read_text().splitlines())
    result = dict(zip(header, map(float, row), strict=True))
    assert result["gain"] == pytest.approx(result["k"] / (1 / 5 + 1 / 3 + 1 / 15))
    assert result["corner_simulations"] == 2 * result["simulations"]
