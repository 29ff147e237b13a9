"""The ring, figure eight, merge and bottleneck: their definitions, on both simulators."""

from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator import Episode
from orchestrator.envs.snapshots import restore_episodes, save_episodes
from orchestrator.evaluation.scoring import outcomes_of_rule
from orchestrator.roles.evaluation import Evaluation
from orchestrator_traffic import (
    BottleneckTask,
    FigureEightTask,
    MergeTask,
    NativeSimulator,
    RingTask,
    SumoSimulator,
)
from orchestrator_traffic.native.following import idm, safe_speed
from orchestrator_traffic.roads.follower_stopper import commanded_speed
from orchestrator_traffic.roads.highways import Meter
from orchestrator_traffic.roads.tracks import uniform_speed
from orchestrator_traffic.simulation import road_layouts as layouts
from orchestrator_traffic.simulation import roads as road
from orchestrator_traffic.simulation.driver import Driver

pytestmark = pytest.mark.usefixtures("reused_workers")
NATIVE, SUMO = NativeSimulator(), SumoSimulator(processes=1)
BOTH = pytest.mark.parametrize("simulator", [NATIVE, SUMO], ids=["native", "sumo"])


def on(simulator, task):
    task.simulator = simulator
    return task


def means(task, count, rule=None):
    cases = task.cases("validation", count)["default"]
    outcomes = outcomes_of_rule(task, rule, cases) if rule else task.all_human(cases)
    return Evaluation("", cases, outcomes).means


def episode(task, action):
    """Each step's observation, speeds and reward, then the last info."""
    history = []
    with closing(task.make_env(1)) as env:
        observations, _ = env.reset(options={"cases": task.cases("test", 1)["default"]})
        while True:
            assert env.observation_space.contains(observations)
            actions = np.broadcast_to(action(len(history)), env.action_space.shape)
            observations, rewards, ended, cut, info = env.step(actions)
            history.append((observations[0], env.engine.traffic.speed[0, 0].copy(), rewards[0]))
            if ended[0] or cut[0]:
                assert env.observation_space.contains(observations)
                return *map(np.array, zip(*history, strict=True)), info


@given(st.floats(2.01, 300))
def test_the_steady_speed_is_the_drivers_equilibrium(gap):
    speed = Driver().steady_speed(gap)
    assert idm(speed, gap, speed, Driver()) == pytest.approx(0, abs=1e-9)


@given(st.floats(0, 200), st.floats(0, 30))
def test_the_safe_speed_stops_just_behind_the_leader(gap, leader):
    speed = safe_speed(gap, leader, 4.5, 1.0)
    assert speed + speed**2 / 9 == pytest.approx(gap + leader**2 / 9, abs=1e-9)


def test_the_yardstick_is_the_published_one():
    speeds = [uniform_speed(length, 22) for length in range(220, 271)]
    assert np.mean(speeds) == pytest.approx(4.13, abs=0.005)


def test_noise_is_standard_and_unrelated_across_steps_and_seeds():
    places = [[road.noise_place(seed, step) for step in range(3000)] for seed in (7, 8, 2**31 - 1)]
    draws = road.noise_table()[places]
    assert draws.std() == pytest.approx(1, abs=0.03)
    series = np.vstack([draws[:, 1:], draws[:, :-1]])
    assert np.abs(np.corrcoef(series) - np.eye(6)).max() < 0.07


def test_the_figure_eight_is_drawn_at_its_length_and_crosses_itself_halfway():
    along = np.linspace(0, layouts.EIGHT_LENGTH, 1001)
    points = layouts.eight_points(along)
    assert np.hypot(*np.diff(points, axis=0).T) == pytest.approx(along[1], rel=1e-3)
    assert points[[0, 500, 1000]] == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("noise", [0, 0.2])
def test_the_ring_makes_the_same_waves_on_both_simulators(noise):
    def play(simulator):
        task = on(simulator, RingTask(steps=600, hold=10, noise=noise))
        return episode(task, lambda step: np.cos(step / 5))

    (seen, speeds, rewards, _), (seen_too, speeds_too, rewards_too, _) = play(NATIVE), play(SUMO)
    assert speeds[0].min() < 0.5 and speeds[0].max() > 6
    # At the end of an edge, SUMO's drivers do not see a leader that is far ahead.
    assert speeds_too == pytest.approx(speeds, abs=0.1)
    assert seen_too == pytest.approx(seen, abs=2e-3)
    assert rewards_too == pytest.approx(rewards, abs=0.01)


@pytest.mark.parametrize(
    ("make", "rule"),
    [
        (lambda: FigureEightTask(hold=10), lambda seen: 9 - 30 * seen[:, :14]),
        (lambda: MergeTask(hold=5, steps=250), lambda seen: (18 - 30 * seen[:, ::5]) / 5),
    ],
    ids=["figure_eight", "merge"],
)
def test_junctions_agree_on_both_simulators(make, rule):
    for driver in (None, rule):
        native, sumo = (means(on(simulator, make()), 1, driver) for simulator in (NATIVE, SUMO))
        # One vehicle more or less off the ramp in 250 s is 14.4 an hour.
        assert abs(native.pop("ramp_throughput", 0) - sumo.get("ramp_throughput", 0)) < 15
        assert {name: sumo[name] for name in native} == pytest.approx(native, rel=0.1)
        assert (sumo["collisions"], sumo["failed"]) == (0, 0)
        assert 30 < sumo["fuel"] < 300 and sumo["co2"] == pytest.approx(
            3.1 * sumo["fuel"], rel=0.03
        )


def test_the_rings_observation_and_reward_are_flows():
    task = on(NATIVE, RingTask(lengths=(240, 240), noise=0))
    with closing(task.make_env(1)) as env:
        env.reset(seed=0)
        (seen,), (reward,), *_ = env.step(np.array([[-0.5]]))
        x, v = env.engine.traffic.position[0, 0], env.engine.traffic.speed[0, 0]
    assert seen == pytest.approx([v[0] / 15, (v[-1] - v[0]) / 15, (x[-1] - x[0]) % 240 / 270])
    assert reward == pytest.approx(4 * v.mean() / 20 - 4 * 0.5)


def test_metrics_leave_out_the_warm_up_and_do_not_depend_on_the_preset():
    task = on(NATIVE, RingTask(steps=1500, noise=0))
    _, speeds, _, _ = episode(task, lambda _: 0.125)
    preset = on(NATIVE, RingTask(steps=1500, noise=0, hold=20, reward="shaped", action_power=3))
    cases = task.cases("test", 1)["default"]
    (outcome,) = outcomes_of_rule(preset, lambda _: [[0.5]], cases)
    assert outcome.metrics["mean_speed"] == pytest.approx(speeds.mean())
    assert outcome.metrics["settled_speed"] == pytest.approx(speeds[-1000:].mean())
    assert outcome.metrics["length"] == cases[0]["length"]


def test_follower_stopper_follows_its_three_regions():
    gaps = np.array([4.0, 4.875, 5.25, 5.625, 7.0])
    speeds = commanded_speed(np.full(5, 2.0), np.full(5, 2.0), gaps, np.full(5, 4.0), np.ones(5))
    assert speeds == pytest.approx([0, 1, 2, 3, 4])


def test_follower_stopper_calms_the_ring_and_humans_do_not():
    task = on(NATIVE, RingTask(hold=20, action_power=3, lengths=(250, 250)))
    cases = task.cases("validation", 4)["default"]
    shares = {
        name: Evaluation("", cases, outcomes).means["settled_speed"] / uniform_speed(250, 22)
        for name, outcomes in task.baselines("default", cases).items()
    }
    assert shares["all_human"] < 0.72 and shares["follower_stopper"] > 0.93


@pytest.mark.parametrize("make", [RingTask, FigureEightTask, MergeTask])
def test_a_case_does_not_depend_on_its_batch(make):
    def play(copies):
        task = on(NATIVE, make(steps=150, hold=5, evaluation_envs=copies, stagger=True))
        width = task.make_env(1).single_action_space.shape[0]
        cases = task.cases("test", 5)["default"]
        return outcomes_of_rule(task, lambda seen: 1 - 3 * seen[:, :width], cases)

    alone = play(1)
    for one, other in zip(alone, play(3), strict=True):
        assert one.metrics == pytest.approx(other.metrics, rel=1e-12)
    assert len({outcome.metrics["mean_speed"] for outcome in alone}) == 5


@pytest.mark.parametrize("make", [RingTask, MergeTask])
def test_a_resumed_env_goes_on_through_the_end_of_an_episode(make):
    task = on(NATIVE, make(steps=50, hold=5, stagger=True))
    env = task.make_env(2)
    env.reset(seed=3)
    actions = np.full(env.action_space.shape, 0.2)
    ends = [env.step(actions)[3].tolist() for _ in range(7)]
    assert ends == [[False, step == 4] for step in range(7)]
    twin = restore_episodes(task.make_env(2), save_episodes(env), pytest.fail)
    for _ in range(12):
        assert np.array_equal(env.step(actions)[0], twin.step(actions)[0])


@BOTH
def test_a_collision_ends_the_episode_and_the_rest_counts_as_a_standstill(simulator):
    task = on(simulator, RingTask(hold=10, safe_speed=False))
    _, _, rewards, info = episode(task, lambda _: 1.0)
    assert len(rewards) < 40 and rewards[-1] == 0 and info["collisions"] == 1
    scores = means(task, 1, lambda _: [[1.0]])
    assert scores["mean_speed"] < 0.5 and scores["settled_speed"] == 0


@pytest.mark.parametrize("make", [FigureEightTask, MergeTask])
def test_only_the_safe_speed_keeps_reckless_vehicles_apart(make):
    for is_safe in (True, False):
        task = on(NATIVE, make(hold=5, safe_speed=is_safe))
        assert episode(task, lambda _: 9.0)[-1]["collisions"] == (not is_safe)


@pytest.mark.parametrize("make", [RingTask, FigureEightTask, MergeTask])
def test_random_actions_cause_no_collision(make):
    task, rng = on(NATIVE, make(hold=10, evaluation_envs=32)), np.random.default_rng(0)
    width = task.make_env(1).single_action_space.shape[0]
    assert means(task, 32, lambda seen: rng.normal(0.5, 1, (len(seen), width)))["collisions"] == 0


@BOTH
def test_blocking_the_entry_counts_toward_delay(simulator):
    task = on(simulator, MergeTask(hold=10, steps=300, automated_percent=100, ramp_inflow=0))
    scores = means(task, 1, lambda _: np.full((1, 50), -1.5))
    # Vehicles fall due evenly and none moves, so on average each has waited half of the episode.
    assert scores["delay"] == pytest.approx(150, rel=0.03)
    assert scores["throughput"] == 0 and "travel_time" not in scores


@pytest.mark.parametrize(
    ("simulator", "task", "action"),
    [
        (NATIVE, RingTask(hold=50, lengths=(155, 155)), -1),
        (NATIVE, RingTask(hold=50, vehicles=2, lengths=(5000, 5000)), np.inf),
        (NATIVE, FigureEightTask(hold=50), np.nan),
        (NATIVE, MergeTask(hold=50, highway_inflow=0, ramp_inflow=0), 1),
        (NATIVE, MergeTask(hold=50, highway_inflow=10_000, ramp_inflow=10_000), -0.1),
        (SUMO, BottleneckTask(hold=50, steps=100, inflow=0), 1),
        (SUMO, BottleneckTask(hold=50, steps=300, inflow=10_000, automated_percent=50), 1),
    ],
    ids=["full ring", "empty ring", "standing", "empty", "gridlock", "empty neck", "full neck"],
)
def test_observations_stay_in_their_space(simulator, task, action):
    _, _, rewards, _ = episode(on(simulator, task), lambda _: action)
    assert len(rewards) == task.steps // 50 and np.isfinite(rewards).all()


@pytest.mark.parametrize(("percent", "slots"), [(10, 5), (25, 13), (33, 17)])
def test_the_merge_has_flows_slots_and_fills_them_oldest_first(percent, slots):
    with closing(on(NATIVE, MergeTask(automated_percent=percent, hold=30)).make_env(1)) as env:
        env.reset(seed=1)
        seen = env.step(np.zeros((1, slots)))[0].reshape(slots, 5)
        count, _, speed, automated, _ = (array[0] for array in env.engine.traffic)
    fleet = speed[0, : count[0]][automated[0, : count[0]]]
    assert len(fleet) == pytest.approx(count[0] * percent / 100, abs=1)
    assert seen[: len(fleet), 0] == pytest.approx(fleet / 30) and not seen[len(fleet) :].any()


def test_in_zones_the_merge_is_human_until_told_to_brake_and_then_one_vehicle_does():
    task = on(NATIVE, MergeTask(automated_percent=33, zones=3, hold=5, steps=100))
    seen, idle, _, info = episode(task, lambda _: 0)
    human = task.all_human(task.cases("test", 1)["default"])[0].metrics["mean_speed"]
    assert info["metres"] / info["road_seconds"] == pytest.approx(human, rel=0.1)
    last = seen[:, 9].argmax()  # when the middle zone's vehicle is at its fastest
    _, braked, *_ = episode(task, lambda step: [1, -1 if step == last + 1 else 1, 1])
    unbraked, after = idle[last + 1], braked[last + 1]
    slowed = (unbraked - after).argmax()
    assert after[slowed] == pytest.approx(30 * seen[last, 9] - 1.5 * task.action_seconds)
    assert (unbraked[:slowed] == after[:slowed]).all()


def test_an_episode_that_fails_at_once_does_not_look_free_of_delay():
    totals = dict.fromkeys(road.TOTALS, 0.0) | {"failed": 1.0}
    metrics = on(SUMO, MergeTask()).score(Episode({}, 0, 1, False, totals)).metrics
    assert (metrics["delay"], metrics["mean_speed"], metrics["failed"]) == (375, 0, 1)


def test_speed_limits_slow_the_bottleneck():
    task = on(SUMO, BottleneckTask(hold=50, steps=200))
    (free, *_, info), (*_, slowed) = episode(task, lambda _: 23), episode(task, lambda _: 3)
    assert free.shape == (4, 141) and 20 * free[-1, :70].sum() > 25
    assert slowed["metres"] < 0.7 * info["metres"]


def test_the_meter_sees_and_limits_the_two_lane_stretch():
    meter = Meter(0.1, 2500, 750, 10, False)
    halves = meter.controls(np.array([[0.0]])).reshape(10, 2)
    assert halves == pytest.approx(np.array([[23, 23]] * 8 + [[23**0.5, 23]] * 2))
    traffic = BottleneckTask().road_scene().empty_traffic(1)
    traffic.count[0, 11:] = 1
    traffic.position[0, 11:, 0], traffic.speed[0, 11:, 0] = [5, 270, 200, 5], [9, 2, 4, 9]
    traffic.automated[0, 12] = True
    assert meter.observe(traffic, traffic.totals)[0] == pytest.approx([0, 0, 2 / 40, 0, 0, 3 / 23])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("env=ring env.vehicles=32", "do not fit a ring of 220 m: each takes 7 m"),
        ("env=ring env.lengths=[270,220]", "Use env.lengths=[220,270]"),
        ("env=ring env.hold=7", "does not divide env.steps=3000. Use env.hold=6"),
        ("env=bottleneck simulator=native", "runs on SUMO alone"),
        ("env=merge simulator=table", "needs a traffic simulator"),
    ],
)
def test_mistakes_are_refused_with_the_reason(cli, words, message):
    assert message in cli(*words.split(), "algo=ppo", code=2).stderr


def test_without_sumo_native_runs_and_sumo_gives_the_install_line(cli, monkeypatch):
    from importlib import util

    find = util.find_spec
    monkeypatch.setattr(util, "find_spec", lambda name: None if "sumo" in name else find(name))
    task = on(NATIVE, RingTask(hold=100))
    assert means(task, 1)["mean_speed"] > 2 and task.judges() == {}
    assert "pip install '.[sumo]'" in cli("env=ring", "simulator=sumo", code=2).stderr


def test_the_judge_is_a_copy_with_few_processes():
    task = on(NATIVE, RingTask(num_envs=256, sumo_cases=7))
    judge = task.judges()["sumo"]
    assert (judge.test_cases, judge.evaluation_envs, judge.judges()) == (7, 4, {})
    assert (task.num_envs, task.simulator) == (256, NATIVE)
