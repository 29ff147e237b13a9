"""The envs, their spec sets and their scores."""

import pickle
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from orchestrator import Episode, UserError
from orchestrator.support.pickling import dumps, loads
from orchestrator.toolkit.envs import evaluate
from orchestrator_circuits import orchestrator_evaluated
from orchestrator_circuits.circuit.simulator import Results
from orchestrator_circuits.envs.task import OpampTask
from orchestrator_circuits.ngspice.simulator import NgspiceSimulator
from orchestrator_circuits.specs.margins import TOLERANCE, shortfall
from orchestrator_circuits.specs.search import find_frontier
from orchestrator_circuits.specs.sets import Frontier, frontier, split_targets
from orchestrator_circuits.specs.targets import case_targets

EASY = {"target_gain": 100, "target_ugbw": 1e6, "target_phm": 1, "target_ibias": 1e-3}
IMPOSSIBLE = EASY | {"target_gain": 1e9}
FORMULATIONS = pytest.mark.parametrize("formulation", ["log_moves", "families", "autockt"])
STAY = np.ones((1, 7), int)


def wander(env, steps):
    env.action_space.seed(0)
    return [env.step(env.action_space.sample()) for _ in range(steps)]


@FORMULATIONS
def test_observations_stay_in_their_space_over_the_whole_grid(make_task, opamp, formulation):
    env = make_task(formulation=formulation, survey_budget=5000).make_env(4000)
    env.reset(seed=0)
    env.episodes.designs[:] = opamp.grid.random(np.random.default_rng(0), 4000)
    env.episodes.simulations[:] = 1
    for observations, rewards, *_ in wander(env, 3):
        assert observations in env.observation_space
        assert np.isfinite(rewards).all()
    assert env.episodes.failures.any()


@FORMULATIONS
def test_a_failed_simulation_is_counted_and_never_passes(make_task, formulation):
    lost = Results(np.full((1, 4), np.nan), np.full((1, 4), np.nan))
    bench = SimpleNamespace(simulate=lambda values: lost, close=lambda: None)
    simulator = SimpleNamespace(open_bench=lambda circuit: bench)
    task = make_task(simulator, formulation=formulation, survey_budget=5000)
    task.wrappers.max_episode_steps = 3
    env = task.make_env(1)
    env.reset(options={"cases": [EASY]})
    observations, rewards, terminated, truncated, info = wander(env, 3)[-1]
    assert observations in env.observation_space
    assert (rewards[0] < 0, terminated[0], truncated[0]) == (True, False, True)
    outcome = task.score(Episode(EASY, 0, 3, False, {key: row[0] for key, row in info.items()}))
    expected = {"success": 0, "success_tolerant": 0, "simulations": 3, "failed_simulations": 3}
    assert outcome.metrics == expected


def test_an_unstable_amplifier_never_passes(opamp):
    specs = np.tile([300, 1e7, 0, 1e-4], (400, 1))
    specs[:, 2] = np.arange(-350, 50)
    assert (shortfall(specs, np.array([200, 1e6, 60, 1e-3]), opamp.signs) > TOLERANCE).all()


@pytest.mark.parametrize("simulator", [None, NgspiceSimulator()], ids=["table", "ngspice"])
def test_autockt_is_posed_as_published(make_task, simulator):
    task = make_task(simulator, formulation="autockt", sets=["autockt"])
    env = task.make_env(1)
    near = EASY | {"target_gain": 365.8 * 1.035}
    observations, _ = env.reset(options={"cases": [near]})
    start, reference = np.array([365.8, 75.7e-6, 5.96, 10.96e6]), np.array([350, 1e-3, 60, 950e3])
    expected = (start - reference) / (start + reference)
    np.testing.assert_allclose(observations[0, :4], expected, atol=2e-4)
    assert observations[0, 8:].tolist() == [33, 33, 33, 33, 33, 14, 20]

    _, rewards, terminated, _, info = env.step(STAY)
    assert (rewards[0], terminated[0]) == (10, True)
    outcome = task.score(Episode(near, 10, 1, True, {key: row[0] for key, row in info.items()}))
    assert (outcome.metrics["success"], outcome.metrics["success_tolerant"]) == (0, 1)
    assert outcome.details["cc"] == pytest.approx(2.1e-12, abs=0)

    observations, rewards, *_, info = env.step(STAY)
    assert (rewards[0], info["simulations"][0]) == (0, 0), "the step after an end resets"
    observations, *_ = env.step(np.array([[0, 1, 2, 1, 1, 1, 1]]))
    assert observations[0, 8:11].tolist() == [32, 33, 35]
    env.close()


def test_the_reported_design_is_the_nearest_that_was_simulated(make_task, opamp, table):
    env = make_task().make_env(20)
    env.reset(options={"cases": [IMPOSSIBLE] * 20})
    steps = wander(env, 30)
    assert [step[3].all() for step in steps] == [False] * 29 + [True]
    info = steps[-1][-1]
    np.testing.assert_allclose(
        info["shortfall"].clip(max=2), -np.max([step[1] for step in steps], axis=0)
    )
    specs = table.simulate(np.column_stack([info[name] for name in opamp.grid.names])).specs
    np.testing.assert_array_equal(specs, np.column_stack([info[name] for name in opamp.specs]))


def test_hints_keep_the_balance_and_hold_the_fallback(make_task, opamp):
    def leap(hints, simulations):
        formulation = make_task(hints=hints).make_env(1).formulation
        actions = np.random.default_rng(0).uniform(-0.5, 0.5, (500, 8)) * ([1] * 7 + [0])
        start = np.tile(opamp.grid.start, (500, 1))
        values = opamp.grid.values(
            formulation.move(start, None, np.full(500, simulations), actions)
        )
        mp1, _, mp3, mn3, _, mn5, _ = values.T
        return np.abs(np.log(mp3 / mp1 * mn3 / mn5 / (34 / 15))), mn5

    assert leap(True, 0)[0].max() < 0.1 < np.median(leap(False, 0)[0])
    after = opamp.description.hints.fallback.after
    assert set(leap(True, after)[1]) == {1}
    assert len(set(leap(False, after)[1])) > 1


def test_reset_honours_its_mask_and_cases(make_task, opamp):
    env = make_task().make_env(3)
    env.reset(seed=0, options={"cases": [IMPOSSIBLE] * 3})
    before = wander(env, 2)[-1][0]
    options = {"reset_mask": np.array([True, False, True]), "cases": [EASY, EASY, None]}
    after, info = env.reset(options=options)
    np.testing.assert_array_equal(after[1], before[1])
    assert info["simulations"].tolist() == [0, 2, 0]
    np.testing.assert_array_equal(env.episodes.targets[:2], case_targets(opamp, [EASY, IMPOSSIBLE]))
    assert 200 <= env.episodes.targets[2, 0] <= 600


@pytest.mark.parametrize(("options", "share"), [(None, 0.6), ({"cases": [None] * 1000}, 0)])
def test_training_alone_repeats_a_share_of_its_missed_targets(make_task, options, share):
    task = make_task(replay_missed=0.6)
    task.wrappers.max_episode_steps = 1
    env = task.make_env(1000)
    first, targets = env.reset(seed=0, options=options)[0], env.episodes.targets.copy()
    missed = wander(env, 2)[0][3]
    repeated = (env.episodes.targets == targets).all(axis=1)
    assert repeated[missed].mean() == pytest.approx(share, abs=0.05)
    assert (~missed).any() and not repeated[~missed].any()
    wander(env, 1)
    np.testing.assert_array_equal(env.reset(seed=0)[0], first)


@FORMULATIONS
def test_a_seed_or_a_saved_state_repeats_exactly(make_task, formulation, tmp_path):
    settings = {"survey_budget": 5000, "replay_missed": 0.5, "designs_seen": tmp_path}
    env, resumed = (make_task(formulation=formulation, **settings).make_env(16) for _ in range(2))
    first = env.reset(seed=1)[0]
    wander(env, 35)
    stored = dumps(env.get_state())
    assert len(stored) < 100_000 and b"orchestrator" not in stored
    resumed.set_state(loads(stored))
    np.testing.assert_equal(wander(resumed, 70), wander(env, 70))
    np.testing.assert_equal(resumed.get_state()["log"], env.get_state()["log"])
    np.testing.assert_array_equal(env.reset(seed=1)[0], first)


def test_scoring_simulates_only_the_copies_that_have_a_case(make_task, table):
    counts = []

    def simulate(values):
        counts.append(len(values))
        return table.simulate(values)

    bench = SimpleNamespace(simulate=simulate, close=lambda: None)
    task = make_task(SimpleNamespace(open_bench=lambda circuit: bench), formulation="autockt")
    scored = evaluate(task, lambda seen: STAY.repeat(len(seen), 0), [IMPOSSIBLE, *[EASY] * 9])
    assert [row["simulations"] for row in scored.rows] == [30, *[1] * 9]
    assert sum(counts) == 1 + 30 + 9, "the start design, and then each step of each case"


def test_closing_ends_the_worker(make_task):
    env = make_task(NgspiceSimulator()).make_env(1)
    worker = env._bench.session.worker.process
    assert pickle.loads(pickle.dumps(env)).num_envs == 1
    env.close()
    assert worker.poll() is not None


def test_splits_are_stable_and_disjoint(make_task):
    task = make_task()
    test = task.cases("test", 1000)
    assert make_task(NgspiceSimulator()).cases("test", 7) == {k: v[:7] for k, v in test.items()}
    env = task.make_env(2000)
    env.reset(seed=0)
    gains = list(env.episodes.targets[:, 0])
    for split in ("train", "validation", "test"):
        gains += [case["target_gain"] for each in task.cases(split, 1000).values() for case in each]
    assert len(set(gains)) == 8000


def test_each_frontier_case_has_a_witness_on_ngspice(opamp, ngspice):
    targets, known = (
        split_targets(opamp, "frontier", "validation", 100),
        frontier(opamp, "frontier"),
    )
    witnesses = known.witnesses(targets)
    meeting = (known.specs[None, :, :3] >= targets[:, None, :3]).all(axis=2)
    np.testing.assert_array_equal(witnesses, meeting.argmax(axis=1))
    specs = ngspice.simulate(opamp.grid.values(known.designs[witnesses])).specs
    assert shortfall(specs, targets, opamp.signs).max() < 1e-3
    np.testing.assert_allclose(1.25 * specs[:, 3], targets[:, 3], rtol=1e-3)


def test_a_short_search_nears_the_shipped_frontier(opamp, table):
    targets = split_targets(opamp, "frontier", "validation", 500)
    short = Frontier(opamp, "frontier", find_frontier(opamp, table, "frontier", 300_000, seed=1))
    ratios = short.specs[short.witnesses(targets), 3] / (targets[:, 3] / 1.25)
    assert 1 <= np.median(ratios) < 1.1


def test_one_fixed_design_meets_most_of_autockt(make_task):
    task = make_task()
    outcomes = task.baselines("autockt", task.cases("validation", 500)["autockt"])
    assert np.mean([each.metrics["success"] for each in outcomes["best_fixed_design"]]) > 0.96


def test_bad_settings_are_explained(make_task, tmp_path):
    with pytest.raises(UserError, match="Did you mean 'frontier'"):
        make_task(sets=["fronteir"])
    with pytest.raises(UserError, match=r"absent\.lib is not a file"):
        make_task(models=tmp_path / "absent.lib")
    for task in (OpampTask(), make_task(object())):
        with pytest.raises(UserError, match="simulator=table"):
            task.make_env(1)


@pytest.mark.parametrize("varying", [0, 1, 4])
def test_an_evaluation_is_plotted_however_many_specs_vary(make_task, tmp_path, varying):
    task = make_task()
    cases = task.cases("validation", 40)["frontier"]
    fixed = {key: -value for key, value in list(cases[0].items())[varying:]}
    rows = [{**case, **fixed, "success": n % 2, "simulations": 3} for n, case in enumerate(cases)]
    evaluation = SimpleNamespace(label="test", rows=rows)
    orchestrator_evaluated(SimpleNamespace(env=task), evaluation, {"rival": evaluation}, tmp_path)
    for name in ("test_targets.png", "test_budget.png"):
        assert (tmp_path / name).read_bytes().startswith(b"\x89PNG")


def test_checking_a_config_imports_nothing_heavy():
    script = (
        "import sys, orchestrator_circuits.envs.task as task; task.OpampTask(); "
        "print({'numba', 'scipy', 'matplotlib', 'gymnasium'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_the_first_attempt_keeps_out_of_the_fallbacks_family():
    from orchestrator.config.compose import compose_config

    env = compose_config(["env=opamp", "preset=opamp_hints"]).env.make_env(1)
    env.reset(seed=0)
    smallest = -np.ones((1, *env.single_action_space.shape), np.float32)
    drivers = []
    for _ in range(12):
        env.step(smallest)
        drivers.append(env.episodes.designs[0, 2] + 1)
    assert min(drivers[:8]) >= 16 > max(drivers[8:])
