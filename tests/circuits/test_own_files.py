"""What the verbs do with the files that users give them: labels are kept, and inputs too."""

import csv
import shutil
from contextlib import nullcontext
from pathlib import Path

import pytest
from harness import QUICK_PPO

from orchestrator.cli import main

SHEET = "name,gain,ugbw,phm,ibias,owner\nlna,300,20MHz,60,1mA,Anna\n=1+1,50dB,5Meg,60,2mA,Zoë\n"
LOW_PASS = "vin in 0 dc 0 ac 1\nr1 in out {r}\nc1 out 0 1n\n.include "
LOW_PASS_FILE = "parameters: {r: [100, 5k]}\nspecs: {bandwidth: {at_least: 100k}}"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own-files")
    small = "train.steps=32", "train.test=false", "env.num_envs=2", "env.validation_cases=2"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("orchestrator.training.experiment.tracked", lambda run: nullcontext())
        patch.setattr("orchestrator.training.experiment.store_name", lambda: "none")
        assert main(["env=opamp", *QUICK_PPO, *small, "name=a", f"output_dir={folder}"]) == 0
    return folder


@pytest.fixture
def run(trained, cli, untracked):
    Path("specs.csv").write_text(SHEET, "utf-8")
    return shutil.copytree(trained, Path("outputs")) / "runs" / "a"


def rows_of(path):
    with Path(path).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_evaluate_shows_what_it_read_and_keeps_the_labels(cli, run):
    said = " ".join(cli("evaluate", "cases=specs.csv", "set=s", "out=sizes.csv").stdout.split())
    assert said.startswith("Read 2 cases from specs.csv")
    assert "300 V/V 20,000,000 Hz 60 deg 0.001 A lna Anna" in said
    rows = rows_of("sizes.csv")
    assert [list(row.values())[:3] for row in rows] == [
        ["lna", "Anna", "300"],
        ["'=1+1", "Zoë", "316.22776601683796"],
    ]
    (kept,) = (run / "evaluations").glob("s_*.csv")
    assert rows_of(kept) == rows
    cli("evaluate", f"cases={kept}", "set=s", "out=again.csv")
    assert rows_of("again.csv") == rows


def test_an_evaluation_that_is_read_is_not_replaced(cli, run):
    cli("evaluate", "cases=specs.csv", "set=s")
    (first,) = (run / "evaluations").glob("s_*.csv")
    first.write_text(SHEET, "utf-8")
    cli("evaluate", f"cases={first}", "set=s")
    assert first.read_text("utf-8") == SHEET


@pytest.mark.parametrize(
    ("words", "linked"),
    [
        ("evaluate cases=specs.csv out=./specs.csv", None),
        ("evaluate cases=link.csv out=specs.csv", "specs.csv"),
        ("evaluate cases=specs.csv out=link.csv", "specs.csv"),
        ("evaluate out=link.csv", "outputs/runs/a/metrics.jsonl"),
        ("export out=link.onnx", "outputs/runs/a/checkpoints/32/policy.npz"),
        ("rollout out=outputs/runs/a/checkpoints/32/policy.npz", None),
        ("simulate run=a out=outputs/runs/a/result.json", None),
        ("simulate run=a out=outputs/runs/a/checkpoints/32/manifest.json", None),
    ],
)
def test_no_verb_writes_over_its_input(cli, run, words, linked):
    if linked:
        Path("link.onnx" if "onnx" in words else "link.csv").symlink_to(linked)
    out = Path(words.partition("out=")[2])
    before = out.read_bytes()
    assert "is an input of this command" in cli(*words.split(), code=2).stderr
    assert out.read_bytes() == before


@pytest.mark.parametrize(
    ("included", "words"),
    [
        ("sized.params", "size out=sized.cir"),
        ("sized.cir", "size out=sized.cir"),
        ("sized.json", "size out=sized.cir"),
        ("sized.json", "simulate out=sized.json"),
    ],
)
def test_a_file_that_the_netlist_includes_is_an_input(cli, own_circuit, included, words):
    text = '* Sized by orchestrator, "verified"\n.param r=1k\n'
    for name in ("sized.cir", included):
        Path(name).write_text(text)
    Path("link.inc").symlink_to(included)
    path = own_circuit(LOW_PASS + "link.inc", LOW_PASS_FILE)
    said = cli(*words.split(), "env=circuit", f"env.file={path}", code=2).stderr
    assert f"{included} is an input" in said and Path(included).read_text() == text
