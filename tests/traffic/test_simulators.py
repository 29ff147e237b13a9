"""Every env on each simulator, and a simulator from another plugin."""

import pickletools
from contextlib import closing
from pathlib import Path

import pytest
from harness import result

import orchestrator_traffic as traffic
from orchestrator import load_trajectories
from orchestrator.envs.snapshots import save_episodes
from orchestrator.evaluation.checker import check_env
from orchestrator.support.names import OLD_NAMES, locate, stable_name

SMALL = "env.num_envs=2 env.validation_cases=1 env.test_cases=2 env.sumo_cases=0"
SMALL += " algo.rollout_steps=8 algo.epochs=1 train.steps=16 name=a"
FREE = ["--config-dir", "conf", "simulator=free"]


@pytest.fixture
def plugin(cli, monkeypatch):
    monkeypatch.setattr("orchestrator.config.session.user_dirs", [])
    Path("conf/simulator").mkdir(parents=True)
    Path("conf/simulator/free.yaml").write_text("_target_: free_flow.FreeFlow")


@pytest.mark.parametrize(
    "words",
    [
        "env=ring env.steps=100 env.warm_up=0",
        "env=grid env.size=1 env.seconds=20 env.inflow=900 env.tuning_cases=1",
    ],
)
def test_another_plugins_simulator_trains_resumes_and_evaluates(cli, untracked, plugin, words):
    said = cli(*FREE, *words.split(), *SMALL.split(), "simulator.speed=3")
    assert "free flow did not record the episode" in said.stderr
    assert result("outputs/runs/a")["test"]["default"]["mean_speed"] == pytest.approx(3)
    assert "warning" not in cli("resume", "run=a", "train.steps=32", "train.test=false").stderr
    assert "7.25" in cli("evaluate", "run=a", "simulator.speed=7.25", "env.pictures=false").stdout


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ("merge", "free flow has no scene 'merge'. It has ring, grid"),
        ("sumo_network", "SUMO alone"),
    ],
)
def test_a_simulator_that_lacks_the_scene_is_refused(cli, plugin, env, message):
    assert message in cli(*FREE, f"env={env}", code=2).stderr


@pytest.mark.parametrize("kind", ["RingTask", "FigureEightTask", "MergeTask", "GridCavTask"])
def test_a_native_env_passes_the_check_and_its_checkpoint_names_no_module(kind):
    task = getattr(traffic, kind)()
    task.simulator = traffic.NativeSimulator()
    findings = check_env(task, steps=20, seconds=60)
    assert (findings.fatal, findings.faults) == (None, {})
    with closing(task.make_scenes(2) if kind == "GridCavTask" else task.make_env(2)) as env:
        env.reset(seed=0, options={})
        pickled = save_episodes(env).partition(b"\n")[2]
    ours = {x for _, x, _ in pickletools.genops(pickled) if str(x).startswith("orchestrator")}
    assert ours and all(name == stable_name(locate(name)) for name in ours)


def test_the_first_releases_names_lead_to_exported_classes():
    names = {old: new for old, new in OLD_NAMES.items() if old.startswith("orchestrator_traffic")}
    assert names and all(stable_name(locate(old)) == new for old, new in names.items())


def test_a_rollout_of_the_grid_has_each_lights_steps(cli, untracked):
    cli("env=grid", "env.size=2", "env.seconds=12", *SMALL.split(), "train.test=false")
    cli("rollout", "run=a", "episodes=1", "out=a.npz")
    assert [len(x.rewards) for x in load_trajectories("a.npz")] == [12] * 4
