from contextlib import closing

import numpy as np
import psutil
import pytest
from harness import result

from orchestrator import Episode, UserError
from orchestrator.envs.snapshots import restore_episodes, save_episodes
from orchestrator.evaluation.scoring import outcomes_of_rule
from orchestrator_traffic import GridCavTask, GridTask, NativeSimulator, SumoSimulator
from orchestrator_traffic.lights.control import readings
from orchestrator_traffic.lights.control.controllers import Actuated, FixedTime, MaxPressure
from orchestrator_traffic.simulation.signals import Signals, Timings

SIMULATORS = {"native": NativeSimulator(), "sumo": SumoSimulator(processes=1)}
CASES = [{"seed": 1}, {"seed": 2}]


def make(kind=GridTask, simulator="native", **settings):
    task = kind(**settings)
    task.simulator = SIMULATORS[simulator]
    return task.with_state()


def steady(switch, throttle=2.6):
    def rule(groups):
        actions = {"tl": np.full(groups["tl"].present.shape, switch)}
        if "cav" in groups:
            actions["cav"] = np.full((*groups["cav"].present.shape, 1), throttle)
        return actions

    return rule


def at_random(seed=0):
    rng = np.random.default_rng(seed)

    def rule(groups):
        actions = {"tl": rng.random(groups["tl"].present.shape) < 0.3}
        if "cav" in groups:
            actions["cav"] = rng.uniform(-0.5, 4, (*groups["cav"].present.shape, 1))
        return actions

    return rule


def episode(task, rule, cases=CASES[:1]):
    """The scenes, and the groups after the reset and after each step, with the info."""
    with closing(task.make_scenes(len(cases))) as scenes:
        groups, ended = scenes.reset(seed=0, options={"cases": cases}), np.zeros(1, bool)
        yield scenes, groups, {}
        while not ended.all():
            groups, ended, info = scenes.step(rule(groups))
            yield scenes, groups, info


def assert_inside(scenes, groups):
    for name, agents in groups.items():
        group = scenes.groups[name]
        assert all(
            map(
                group.observation_space.contains,
                agents.observations.reshape(-1, *group.observation_space.shape),
            )
        )
        assert np.isfinite(agents.rewards).all()
    assert all(map(scenes.groups["tl"].state_space.contains, groups["tl"].state[0]))


def test_a_light_keeps_its_yellow_and_its_shortest_and_longest_green():
    seconds = (np.full((2, 2), x) for x in (5.0, 9.0, 3.0))
    signals, shown = Signals(1, Timings(np.array([2, 2]), *seconds)), []
    for _ in range(24):
        signals.switch(np.array([[1, 0]]), 1)
        shown.append(np.where(signals.age < 0, "y", signals.phase.astype(str))[0])
        signals.age += 1
    eager, idle = map("".join, zip(*shown, strict=True))
    assert eager == "00000yyy11111yyy00000yyy"
    assert idle == "000000000yyy111111111yyy"


@pytest.mark.parametrize("kind", [GridTask, GridCavTask])
@pytest.mark.usefixtures("reused_workers")
def test_the_simulators_agree(kind):
    native, sumo = (
        outcomes_of_rule(make(kind, name, seconds=200), at_random(), CASES[:1])[0]
        for name in SIMULATORS
    )
    assert native.details == sumo.details
    assert native.metrics["collisions"] == sumo.metrics["collisions"] == 0
    for metric in ("delay", "travel_time", "mean_speed", "throughput", "fuel_estimate", "return"):
        assert native.metrics[metric] == pytest.approx(sumo.metrics[metric], rel=0.05), metric
    assert sumo.metrics["fuel_estimate"] == pytest.approx(sumo.metrics["fuel"], rel=0.01)
    assert sumo.metrics["co2"] == pytest.approx(3.1 * sumo.metrics["fuel"], rel=0.03)
    assert "fuel" not in native.metrics


def test_a_lone_vehicle_on_green_loses_nothing():
    task = make(size=1, inflow=0, seconds=30)
    for scenes, _, info in episode(task, steady(0)):  # noqa: B007
        scenes.traffic.due[0, 0, 0] = 0
    assert (info["vehicles"], info["arrived"], info["lost_s"].round(6)) == (1, 1, 0)
    assert info["trips_s"] == 14  # 395 m at 30 m/s


@pytest.mark.parametrize("simulator", SIMULATORS)
@pytest.mark.usefixtures("reused_workers")
def test_vehicles_that_cannot_enter_count_toward_delay(simulator):
    task = make(simulator=simulator, size=1, inflow=3600, seconds=150, max_green_seconds=200)
    *_, (scenes, _, info) = episode(task, steady(0))
    assert info["vehicles"] == 4 * 150
    waiting = 4 * 150 - scenes.traffic.entered.sum()
    assert waiting > 300
    # Each second of each vehicle is either lost, or spent covering ground at the top speed.
    left = scenes.traffic.left[0]
    still_there = sum((149 - np.arange(first, 150)).sum() for first in left)
    seconds = info["trips_s"][0] + still_there
    assert info["lost_s"][0] == pytest.approx(seconds - info["metres"][0] / 30, abs=waiting + 1e-6)
    assert info["lost_s"][0] > seconds - info["metres"][0] / 30


@pytest.mark.parametrize("simulator", SIMULATORS)
@pytest.mark.parametrize(
    ("inflow", "rule"), [(0, at_random()), (3600, steady(0, -9.0))], ids=["empty", "gridlock"]
)
@pytest.mark.usefixtures("reused_workers")
def test_observations_stay_in_their_space(simulator, inflow, rule):
    task = make(
        GridCavTask, simulator, size=2, inflow=inflow, seconds=120, decision_seconds=7, slots=5
    )
    for scenes, groups, info in episode(task, rule):  # noqa: B007
        assert_inside(scenes, groups)
    metrics = task.score(Episode({}, 0, 0, False, {k: v[0] for k, v in info.items()})).metrics
    assert info["seconds"] == 120
    assert np.isfinite(list(metrics.values())).all()
    assert (metrics["delay"] > 30) if inflow else (metrics["delay"] == 0)


def test_a_collision_is_counted_and_observations_stay_in_their_space():
    task = make(GridCavTask, size=2, inflow=1200, seconds=30, connected_share=1)
    for scenes, groups, info in episode(task, steady(0)):  # noqa: B007
        assert_inside(scenes, groups)
        traffic = scenes.traffic
        if traffic.clock[0] == 10:
            assert traffic.entered[0, 0] >= 2
            traffic.position[0, 0, 1] = traffic.position[0, 0, 0] - 6
            traffic.speed[0, 0, :2] = 0, 30
    assert info["collisions"] == 1


def test_lights_are_charged_the_delay():
    """Shaping moves costs about in time, so over an episode only the last vehicles' differ."""
    task = make(seconds=2000, neighbour_weight=0.5)
    (outcome,) = outcomes_of_rule(task, at_random(), CASES[:1])
    lost = outcome.metrics["delay"] * outcome.details["vehicles"]
    assert -outcome.metrics["return"] == pytest.approx(lost, rel=0.1)


def test_connected_vehicles_keep_a_slot_for_life_and_wait_for_a_free_one():
    task = make(GridCavTask, size=1, seconds=300, connected_share=1, slots=4, decision_seconds=2)
    before, lives, crowded = np.zeros((1, 4), bool), 0, False
    distance = np.zeros((1, 4))
    for scenes, groups, _ in episode(task, steady(1)):
        cav = groups["cav"]
        assert not cav.rewards[~before].any()
        stayed = before & cav.present
        assert (cav.observations[..., 5] <= distance)[stayed].all()  # the light only comes nearer
        assert cav.observations[before & ~cav.present][:, 4].all()  # and is behind those who leave
        lives += (cav.present & ~before).sum()
        crowded |= (scenes.traffic.entered - scenes.traffic.left).sum() > 4
        before, distance = cav.present, cav.observations[..., 5]
    assert crowded
    assert 40 < lives <= scenes.traffic.entered.sum()


def test_a_case_plays_the_same_in_any_batch_and_after_a_resume():
    task, rule = make(GridCavTask, seconds=60), steady(1, 0.5)
    *_, (_, alone, _) = episode(task, rule, CASES[1:])
    scenes = task.make_scenes(2)
    groups = scenes.reset(seed=5, options={})
    for _ in range(17):
        groups, *_ = scenes.step(rule(groups))
    groups = scenes.reset(
        seed=None, options={"reset_mask": [False, True], "cases": [None, CASES[1]]}
    )
    for step in range(60):
        if step == 30:
            scenes = restore_episodes(task.make_scenes(2), save_episodes(scenes), pytest.fail)
        groups, ended, _ = scenes.step(rule(groups))
        assert list(ended) == [step >= 42, step == 59]
    for name, agents in alone.items():
        assert np.array_equal(agents.observations[0], groups[name].observations[1])
        assert np.allclose(agents.rewards[0], groups[name].rewards[1])


def test_the_critic_sees_the_other_lights():
    def state_of_first_light(other_switches):
        actions = np.zeros((1, 9), int)
        actions[0, 1] = other_switches
        *_, (_, groups, _) = episode(make(seconds=20), lambda _: {"tl": actions})
        return groups["tl"].state[0, 0]

    assert not np.array_equal(state_of_first_light(0), state_of_first_light(1))


def test_conventional_controllers():
    def reading(**values):
        row = np.zeros(readings.READINGS)
        for name, value in values.items():
            row[getattr(readings, name.upper())] = value
        return row

    plan = FixedTime(cycle=20, split=8, offset=5)
    assert [t for t in range(25) if not plan.wants_switch(reading(clock=t))] == list(range(5, 13))
    actuated = Actuated(shortest=5, gap=3, call=10)
    assert actuated.wants_switch(reading(age=5, green_gap=4, red_gap=9))
    assert not actuated.wants_switch(reading(age=4, green_gap=4, red_gap=9))
    assert not actuated.wants_switch(reading(age=44, green_gap=2, red_gap=0))
    assert actuated.wants_switch(reading(age=45, green_gap=2, red_gap=0))
    assert not actuated.wants_switch(reading(age=99, green_gap=99, red_gap=11))
    pressed = reading(age=5, green_load=1, red_load=2, green_queue=1)
    assert MaxPressure(5, False).wants_switch(pressed)
    assert not MaxPressure(5, True).wants_switch(pressed)


def test_tuning_finds_offsets_and_never_sees_a_held_out_case(monkeypatch):
    task, splits, cases = make(size=2, seconds=200, tuning_cases=3), set(), GridTask.cases
    monkeypatch.setattr(
        GridTask, "cases", lambda t, split, n: splits.add(split) or cases(t, split, n)
    )
    plan = task.controller("fixed_time")
    assert splits == {"train"}
    together = [FixedTime(2 * half, half, 0) for half in (7, 10, 15, 30)]
    unseen = [{"seed": seed} for seed in range(100, 108)]
    tuned, *others = (
        np.mean([x.metrics["delay"] for x in task.play(rule, unseen)]) for rule in (plan, *together)
    )
    assert tuned < 0.95 * min(others)
    assert task.least_delay(together).cycle < 60


def test_baselines_have_human_drivers_and_decide_every_second():
    mixed = make(GridCavTask, size=1, seconds=60, decision_seconds=5, tuning_cases=1, fuel_weight=0)
    human = make(size=1, seconds=60, tuning_cases=1)
    ours, theirs = (task.baselines("default", CASES)["fixed_time"][0] for task in (mixed, human))
    assert ours.metrics == {**theirs.metrics, "cost": theirs.metrics["delay"]}


def test_a_crash_of_sumo_fails_one_episode():
    task, others, steps = (
        make(simulator="sumo", size=1, seconds=20),
        set(psutil.Process().children()),
        [],
    )

    def rule(groups):
        steps.append(1)
        if len(steps) == 5:
            new = set(psutil.Process().children()) - others
            (worker,) = (x for x in new if "orchestrator.support.workers" in x.cmdline())
            worker.kill()
        return steady(1)(groups)

    first, second = outcomes_of_rule(task, rule, CASES)
    assert (first.metrics["failed"], second.metrics["failed"]) == (1, 0)
    assert first.metrics["delay"] == 20 > second.metrics["delay"]
    assert set(psutil.Process().children()) <= others


@pytest.mark.usefixtures("reused_workers")
def test_both_simulators_record_the_same_episode():
    recordings = []
    for name in SIMULATORS:
        task = make(GridCavTask, name, size=2, seconds=25)
        outcomes_of_rule(task.recording_into(recordings), steady(1, 0.0), CASES[:1])
    for recording in recordings:
        assert len(recording.frames) == 25
        assert len(recording.signals) == 16
    native, sumo = (np.sort(x.frames[7], order=["x", "y"]) for x in recordings)
    assert len(native) > 3
    for field in ("x", "y", "speed", "along", "automated"):
        np.testing.assert_allclose(native[field].astype(float), sumo[field].astype(float), atol=0.5)
    shown = [
        dict(zip(map(tuple, x.signals[:, :2].round()), x.lights[4], strict=True))
        for x in recordings
    ]
    assert shown[0] == shown[1]


def test_impossible_settings_are_refused():
    with pytest.raises(UserError, match="max_green_seconds=2 is below"):
        make(max_green_seconds=2)
    with pytest.raises(UserError, match=r"Lower env\.num_envs"):
        make(size=10, seconds=10_000, inflow=3600).make_scenes(64)


@pytest.mark.usefixtures("reused_workers")
def test_lights_learn_and_vehicles_join_them(cli, untracked, tmp_path):
    small = [
        "env.size=1",
        "env.seconds=200",
        "env.tuning_cases=2",
        "env.test_cases=16",
        "env.pictures=false",
    ]
    small += ["env.num_envs=32", "algo.minibatch_size=200"]
    said = cli(
        "env=grid", *small, "train.steps=32000", "train.checkpoint_every=32000", "env.sumo_cases=0"
    )
    (run,) = tmp_path.glob("outputs/runs/*")
    delay = result(run)["test"]["default"]["delay"]
    assert all(name in said.stdout for name in ("fixed time", "actuated", "max pressure"))
    task = make(size=1, seconds=200, tuning_cases=2)
    fixed = task.play(task.controller("fixed_time"), task.cases("test", 16)["default"])
    assert delay < 0.95 * np.mean([x.metrics["delay"] for x in fixed])

    theirs = [
        "gamma=0.999",
        "gae_lambda=0.97",
        "hidden_sizes=[32,32,32]",
        "kl_penalty_target=0.02",
        "epochs=10",
    ]
    cli(
        *("env=grid_cav", *small, "train.steps=800", "env.sumo_cases=1"),
        *(f"groups.tl.init_from={run}", "groups.tl.frozen=true"),
        *(f"groups.cav.algo.{setting}" for setting in theirs),
    )
    (joint,) = set(tmp_path.glob("outputs/runs/*")) - {run}
    assert any(
        "fuel" in metrics and "return_cav" in metrics for metrics in result(joint)["test"].values()
    )
