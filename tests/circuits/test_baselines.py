"""The rivals of a policy."""

from types import SimpleNamespace

import numpy as np
import pytest

from orchestrator import UserError
from orchestrator_circuits.baselines.designs_seen import DesignLog, read_designs
from orchestrator_circuits.baselines.searches import SEARCHES, Trial, pursue
from orchestrator_circuits.envs.plots import plot_budget
from orchestrator_circuits.specs.margins import least_margins, shortfall
from orchestrator_circuits.table.simulator import TableSimulator

EACH_SEARCH = pytest.mark.parametrize("name", SEARCHES)
MODEST = np.array([300, 10e6, 60, 1e-3])


def as_case(circuit, targets):
    return {f"target_{name}": float(x) for name, x in zip(circuit.specs, targets, strict=True)}


def watched(bench, specs):
    def simulate(values):
        results = bench.simulate(values)
        specs.extend(results.specs)
        return results

    return SimpleNamespace(simulate=simulate)


@EACH_SEARCH
@pytest.mark.parametrize("gain", [300, 1e6])
def test_a_search_is_charged_up_to_its_first_success_or_its_budget(opamp, table, name, gain):
    targets, specs = np.array([gain, 1e6, 45, 1e-2]), []
    trial = Trial(opamp, watched(table, specs), targets, 777)
    pursue(name, trial, np.random.default_rng(0))
    misses = shortfall(np.array(specs), targets, opamp.signs)[:777]
    assert (trial.least == 0) == (gain == 300)
    assert trial.least == misses.min()
    assert trial.simulations == (misses.argmin() + 1 if gain == 300 else 777)


def test_the_libraries_beat_random_search(make_task, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    task = make_task(rivals=list(SEARCHES), rival_budget=1000)
    outcomes = task.baselines("frontier", task.cases("validation", 6)["frontier"])
    met = {name: sum(each.metrics["success"] for each in outcomes[name]) for name in SEARCHES}
    assert min(met["cma_es"], met["genetic_algorithm"]) > met["random_search"]
    assert not list(tmp_path.iterdir()), "cma can write logs"


@EACH_SEARCH
def test_a_case_goes_by_the_seed_and_not_by_its_neighbours(make_task, opamp, name):
    def spent(targets, seed=0):
        task = make_task(rivals=[name], rival_seed=seed, rival_budget=5000)
        outcomes = task.baselines("frontier", [as_case(opamp, each) for each in targets])
        return outcomes[name][-1].metrics["simulations"]

    assert spent([MODEST]) == spent([0.9 * MODEST, MODEST]) != spent([MODEST], seed=1)


@EACH_SEARCH
def test_a_search_takes_a_single_parameter(make_circuit, name):
    circuit = make_circuit("vdd vdd 0 1\nvin in 0 ac 1\nr1 in out {k}\nc1 out 0 1n")
    trial = Trial(circuit, TableSimulator().open_bench(circuit), MODEST, 700)
    pursue(name, trial, np.random.default_rng(0))
    assert (trial.simulations, trial.least > 0) == (700, True)


def test_nearest_neighbour_draws_on_training_episodes_alone(make_task, opamp, table, tmp_path):
    task = make_task(rivals=["nearest_neighbour"])
    with pytest.raises(UserError, match=r"Train with env.rivals=\[nearest_neighbour\]"):
        task.baselines("frontier", [as_case(opamp, MODEST)])
    task.keep_files(tmp_path)
    assert list(task.baselines("frontier", [as_case(opamp, MODEST)])) == ["best_fixed_design"]
    nearest = set()
    for options in (None, {"cases": [as_case(opamp, MODEST)] * 32}):
        env = task.make_env(32)
        env.reset(seed=0, options=options)
        env.action_space.seed(len(nearest))
        for _ in range(31):
            _, _, terminated, truncated, _ = env.step(env.action_space.sample())
            if options is None:
                nearest |= set(map(tuple, env.episodes.best_designs[terminated | truncated]))
        env.close()
    designs, specs = read_designs(task.designs_seen, opamp)
    assert sorted(map(tuple, designs)) == sorted(nearest)
    np.testing.assert_allclose(specs, table.simulate(opamp.grid.values(designs)).specs, rtol=1e-6)

    within_reach = specs[np.nanargmax(specs[:, 2])] * (1 - 0.001 * opamp.signs)
    cases = [as_case(opamp, within_reach), as_case(opamp, 1000 * MODEST)]
    outcomes = [each.metrics for each in task.baselines("frontier", cases)["nearest_neighbour"]]
    assert [(each["success"], each["simulations"]) for each in outcomes] == [(1, 1), (0, 30)]


def test_a_resumed_log_follows_its_run_and_the_latest_designs_stay(opamp, tmp_path, monkeypatch):
    monkeypatch.setattr("orchestrator_circuits.baselines.designs_seen.MAX_DESIGNS", 3)
    log = DesignLog(tmp_path / "old")
    log.add(np.tile([[1], [2], [3], [4], [3]], 7), np.ones((5, 4)))
    resumed = DesignLog(tmp_path / "new")
    resumed.set_state(log.get_state())
    resumed.flush()
    assert not (tmp_path / "old").exists()
    assert read_designs(tmp_path / "new", opamp)[0][:, 0].tolist() == [3, 4, 2]
    (file,) = (tmp_path / "new").iterdir()
    file.write_bytes(file.read_bytes()[:100])
    with pytest.raises(UserError, match="Cannot read the designs"):
        read_designs(tmp_path / "new", opamp)


def test_the_budget_plot_counts_the_cases_met_so_far(monkeypatch, tmp_path):
    figures = []
    monkeypatch.setattr(
        "orchestrator_circuits.envs.plots.save", lambda *given: figures.extend(given)
    )
    counts = [(1, 2), (1, 2), (1, 9), (0, 30)]
    rows = [{"success": met, "simulations": spent} for met, spent in counts]
    plot_budget({"policy": rows}, "test", tmp_path / "budget.png")
    (line,) = figures[0].axes[0].lines
    assert line.get_xydata().tolist() == [[1, 0], [2, 50], [9, 75], [30, 75]]


def test_the_least_margin_is_negative_exactly_where_a_spec_is_missed(opamp):
    rng = np.random.default_rng(0)
    specs, targets = rng.normal(size=(300, 4)), rng.normal(size=(50, 4))
    specs[::7, 1] = np.nan
    met = shortfall(specs[None], targets[:, None], opamp.signs) == 0
    assert met.any()
    np.testing.assert_array_equal(least_margins(opamp, specs, targets) >= 0, met)
