"""A simulator from another plugin serves every command."""

import json
from pathlib import Path

import numpy as np
import pytest
from formula_simulator import Filter
from harness import result

from orchestrator.config import session

FILTER = ".param r=1k c=1n\nvin in 0 ac 1\nr1 in out {r}\nc1 out 0 {c}"
FILE = "parameters: {r: [100, 10k], c: [0.1n, 10n]}\nspecs: {bandwidth: {at_least: [50k, 2meg]}}"


@pytest.fixture
def words(own_circuit, tmp_path, monkeypatch):
    """`size` and `simulate` take no `--config-dir`, so they find the folder as a plugin's."""
    monkeypatch.setattr(session, "user_dirs", [tmp_path / "conf"])
    (tmp_path / "conf/simulator").mkdir(parents=True)
    (tmp_path / "conf/simulator/formulas.yaml").write_text("_target_: formula_simulator.Formulas")
    path = own_circuit(FILTER, f"{FILE}\nsearch_budget: 1000")
    return "env=circuit", f"env.file={path}", "simulator=formulas"


def test_it_trains_resumes_and_evaluates(cli, untracked, words, monkeypatch):
    simulate, counts = Filter.simulate, []
    monkeypatch.setattr(Filter, "simulate", lambda me, x: counts.append(len(x)) or simulate(me, x))
    small = "env.num_envs=4", "env.validation_cases=2", "env.test_cases=8", "algo.rollout_steps=16"
    session.user_dirs.clear()
    cli("--config-dir", "conf", *words, *small, "train.steps=64", "name=mine")
    assert result("outputs/runs/mine")["test"]["default"]["success"] > 0
    counts.clear()
    assert "warning" not in cli("resume", "run=mine", "train.steps=128", "train.test=false").stderr
    assert sum(counts) > 32

    cli("evaluate", "run=mine", "count=5", "simulator.stray_farads=1e-9", "out=cases.csv")
    rows = np.genfromtxt("cases.csv", delimiter=",", names=True)
    np.testing.assert_allclose(rows["bandwidth"], 1 / (2 * np.pi * rows["r"] * (rows["c"] + 1e-9)))


def test_size_searches_on_it_and_checks_it_against_ngspice(cli, words):
    cli("size", *words, "bandwidth=1MHz", "out=a.cir")
    summary = json.loads(Path("a.json").read_text())
    assert summary["verified"] and summary["specs"]["bandwidth"] >= 1e6
    assert summary["simulations"]["formulas"] > summary["simulations"]["ngspice"] > 0
    assert summary["simulations"]["table"] == 0

    said = cli("size", *words, "bandwidth=1MHz", "simulator.stray_farads=1e-9", code=2).stderr
    assert "on this simulator, and plain ngspice gives" in said


def test_simulate_shows_it_by_its_name(cli, words):
    cli("simulate", *words, "r=2k", "simulator.stray_farads=1e-9", "out=a.json")
    content = json.loads(Path("a.json").read_text())
    assert content["simulator"] == "formulas"
    assert content["specs"]["bandwidth"] == pytest.approx(1 / (2 * np.pi * 2e3 * 2e-9))
