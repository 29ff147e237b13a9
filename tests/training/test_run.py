"""One run, as a user sees it."""

import csv
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from harness import QUICK_PPO, TINY, WALK, checkpoints, final_weights, result

from orchestrator import load_policy
from orchestrator.runs.journal import read_points, series

pytestmark = pytest.mark.usefixtures("untracked")


@pytest.fixture
def run(tmp_path):
    return tmp_path / "outputs" / "runs" / "a"


def points(run, key):
    return series(read_points(run)[0], key)


def test_a_run_leaves_the_documented_files(cli, run):
    said = cli(*TINY, "name=a", "env.log_info=[distance]", "train.tensorboard=true")
    assert "95 % interval" in said.stdout and "evaluate run=a" in said.stdout
    for name in ("config.yaml", "log.txt", "plots/learning_curve.png", "checkpoints/512/trainer"):
        assert (run / name).exists()
    assert result(run).items() >= {"format": 1, "status": "finished", "steps": 512}.items()
    with (run / "evaluations" / "test_default.csv").open() as file:
        returns = [float(row["return"]) for row in csv.DictReader(file)]
    assert len(returns) == 8 and np.mean(returns) == result(run)["test"]["default"]["return"]
    assert [step for step, _ in points(run, "train/info/distance")] == [128, 256, 384, 512]
    assert b"validation/default/return" in next(run.glob("tensorboard/events*")).read_bytes()


@pytest.mark.parametrize("algo", ["ppo", "dqn", "sac"])
def test_both_backends_log_the_same_keys(cli, run, algo):
    words = [*WALK, f"algo={algo}", "algo.rollout_steps=16", "train.steps=384"]
    words += ["algo.learning_starts=100", "algo.updates_per_step=0.05"] * (algo != "ppo")
    keys = []
    for backend in ("sb3", "rllib"):
        cli(
            *words,
            f"env.kwargs.continuous={algo == 'sac'}",
            f"backend={backend}",
            f"name={backend}",
        )
        keys.append(
            {k for point in read_points(run.with_name(backend))[0] for k in point["metrics"]}
        )
    assert keys[0] == keys[1] >= {"train/return", "loss/value", "best/score", "test/default/return"}


def test_a_seed_fixes_a_run(cli, run):
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        cli(*TINY, f"name={name}", f"seed={seed}")
    cli(f"config={run / 'config.yaml'}", "name=d")
    a, b, c, d = (final_weights(run.with_name(name)) for name in "abcd")
    assert a == b == d != c
    assert "exists" in cli(*TINY, "name=a", code=2).stderr


def test_the_best_checkpoint_is_kept_and_tested(cli, run, monkeypatch):
    from orchestrator.training.loop import Loop

    scores, validate = iter([1, 5, 2, 3, 4]), Loop._validate
    monkeypatch.setattr(Loop, "_validate", lambda *args: validate(*args) | {"score": next(scores)})
    cli(*TINY, "name=a", "train.steps=640", "train.checkpoint_every=128", "train.keep_last=2")
    assert [path.name for path in checkpoints(run)] == ["256", "512", "640"]
    assert result(run)["tested_step"] == 256
    assert points(run, "best/score")[-1] == (640, 5)


@pytest.mark.parametrize("backend", ["sb3", "rllib"])
def test_the_start_can_stay_the_best_and_changes_no_training(cli, run, monkeypatch, backend):
    from orchestrator.training.loop import Loop

    words = *TINY, f"backend={backend}", "env.wrappers.normalize_observation=true"
    cli(*words, "name=plain")
    scores, validate = iter([5, 1, 2, 1, 2, 3]), Loop._validate
    monkeypatch.setattr(Loop, "_validate", lambda *args: validate(*args) | {"score": next(scores)})
    cli(*words, "name=a", "train.validate_start=true")
    assert result(run)["tested_step"] == 0
    assert final_weights(run) == final_weights(run.with_name("plain"))

    for later in checkpoints(run)[1:]:
        shutil.rmtree(later)
    cli("resume", "run=a", "train.steps=513")
    assert checkpoints(run)[0].name == "0"
    assert points(run, "best/score")[-1][1] == 5


def test_evaluate_gives_the_reported_figure_after_the_folder_is_moved(cli, run, tmp_path):
    cli(*TINY, "name=a", "env.wrappers.normalize_observation=true", "env.wrappers.frame_stack=2")
    moved = shutil.move(run, tmp_path / "élsewhere, now")
    cli("evaluate", f"run={moved}", "out=new/cases.csv")
    assert (tmp_path / "new/cases.csv").read_text() == (
        moved / "evaluations/test_default.csv"
    ).read_text()
    cli("evaluate", f"run={moved}", "checkpoint=256", "count=3", "horizon=2", "out=short.csv")
    with (tmp_path / "short.csv").open() as file:
        assert [row["return"] for row in csv.DictReader(file)] == ["-2"] * 3
    for word, message in (
        ("checkpoint=7", "Choose from: 256, 512, best, last"),
        ("set=x", "default"),
        ("cases=x.csv", "no case files"),
        ("out=x.txt", "must end in .csv"),
        ("env.wrappers.frame_stack=3", "part of the saved policy"),
        ("env.kwargs.continuous=true", "other spaces"),
    ):
        assert message in cli("evaluate", f"run={moved}", word, code=2).stderr


def test_an_rllib_run_is_evaluated_and_exported_without_any_learning_library(cli, run, tmp_path):
    cli(*TINY, "name=a", "backend=rllib")
    (run / "tracking.json").unlink()
    script = """if True:
        import sys
        sys.modules.update(dict.fromkeys(["ray", "stable_baselines3", "torch"]))
        import numpy, orchestrator
        assert orchestrator.load_policy("latest").act(numpy.zeros((2, 3))).actions.shape == (2,)
        assert "gymnasium" not in sys.modules
        from orchestrator.cli import main
        sys.exit(main(["evaluate", "run=a", "out=cases.csv"]) or main(["export", "run=a"]))
    """
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert (tmp_path / "cases.csv").read_text() == (
        run / "evaluations/test_default.csv"
    ).read_text()
    assert (run / "policy.onnx").stat().st_size > 500


def test_training_stops_at_a_target_or_a_time_limit(cli, run):
    cli(*TINY, "name=a", "train.steps=100000000", "train.target_score=-25")
    assert result(run)["steps"] == 256 and result(run)["test"]
    cli(*TINY, "name=b", "train.steps=100000000", "train.time_limit=0.5")
    assert result(run.with_name("b"))["status"] == "finished"


@pytest.mark.parametrize(("first", "second"), [("sb3", "rllib"), ("rllib", "sb3")])
@pytest.mark.parametrize("algo", ["ppo", "sac"])
def test_a_run_starts_from_another_backends_policy(cli, run, first, second, algo):
    words = [*WALK, f"algo={algo}", "env.kwargs.continuous=true", "train.steps=128"]
    words += ["algo.rollout_steps=16", "env.wrappers.normalize_observation=true"]
    cli(*words, "name=a", f"backend={first}", "seed=1")
    cli(*words, "name=b", f"backend={second}", "train.init_from=latest", "algo.learning_rate=0")
    source, copy = load_policy("a"), load_policy("b")
    pairs = zip(source.network.named_layers(), copy.network.named_layers(), strict=True)
    for (_, ours), (_, theirs) in pairs:
        np.testing.assert_array_equal(ours.weight, theirs.weight)
        np.testing.assert_array_equal(ours.bias, theirs.bias)
    assert copy.preprocessing.moments.count > source.preprocessing.moments.count + 100
    said = cli(*words, "train.init_from=a", "algo.hidden_sizes=[7]", code=2)
    assert "algo.hidden_sizes=[" in said.stderr


def test_an_observation_outside_its_space(cli, run):
    words = [*TINY, "env.kwargs.fault=outside", "env.kwargs.fault_from=61"]
    detail = "observation[2] is 7.5, above its upper bound 5.0"
    assert cli(*words, "name=a", "train.steps=1024").stderr.count(detail) == 1
    assert detail in cli(*words, "name=b", "env.out_of_bounds=stop", code=1).stderr
    cli(
        *TINY,
        "env.kwargs.fault=outside",
        "env.out_of_bounds=clip",
        "env.wrappers.normalize_observation=true",
    )
    assert load_policy("latest").preprocessing.moments.mean[2] == 5


@pytest.mark.parametrize("backend", ["sb3", "rllib"])
@pytest.mark.parametrize(
    ("fault", "message"), [("huge_reward", "training stops"), ("nan_reward", "NaN")]
)
def test_nan_stops_training_and_the_last_good_checkpoint_stays(cli, run, backend, fault, message):
    words = f"env.kwargs.fault={fault}", "env.kwargs.fault_from=90", "train.max_failures=3"
    said = cli(*TINY, "name=a", f"backend={backend}", "train.steps=2000", *words, code=1)
    assert message in said.stderr and "Traceback" not in said.stderr
    assert result(run)["status"] == "failed" and result(run)["steps"] >= 512
    assert load_policy("a", "last").network.is_finite()


@pytest.mark.parametrize("backend", ["sb3", "rllib"])
def test_a_crash_goes_back_to_the_last_checkpoint_as_often_as_allowed(cli, run, backend):
    words = [*TINY, f"backend={backend}", "train.steps=1024", "env.kwargs.fault_from=90"]
    cli(*words, "name=a")
    said = cli(*words, "name=b", "env.kwargs.fault=crash_once", "train.max_failures=1")
    assert "failure 1 of the 1 allowed" in said.stderr
    assert final_weights(run) == final_weights(run.with_name("b"))
    with pytest.raises(ConnectionError):
        cli(*words, "name=c", "env.kwargs.fault=crash", "train.max_failures=1")
    assert "the simulator went away" in result(run.with_name("c"))["error"]


@pytest.mark.parametrize("file", ["policy.npz", "trainer/sb3.pt", "manifest.json"])
@pytest.mark.parametrize("harm", ["cut", "altered", "missing"])
def test_resume_falls_back_from_a_damaged_checkpoint(cli, run, file, harm):
    cli(*TINY, "name=a")
    cli(*TINY, "name=b", "train.steps=768")
    path = run / "checkpoints" / "512" / file
    content = path.read_bytes()
    path.write_bytes(content[:100] if harm == "cut" else content.replace(b"7", b"8"))
    if harm == "missing":
        path.unlink()
    said = cli("resume", "run=a", "train.steps=768").stderr
    assert said.count("Checkpoint 512 is damaged") == 1 and "Falling back to checkpoint 256" in said
    assert final_weights(run) == final_weights(run.with_name("b"))
    assert [step for step, _ in points(run, "loss/value")] == list(range(128, 769, 128))


def test_evaluate_falls_back_too_but_not_from_a_named_step(cli, run):
    cli(*TINY, "name=a")
    os.truncate(run / "checkpoints/512/policy.npz", 50)
    assert "checkpoint 256" in cli("evaluate", "checkpoint=last").stdout
    assert "No intact checkpoint" in cli("evaluate", "checkpoint=512", code=1).stderr


@pytest.mark.parametrize("backend", ["sb3", "rllib"])
def test_an_env_that_cannot_be_saved_resumes_from_fresh_episodes(cli, run, backend):
    cli(*TINY, "name=a", f"backend={backend}", "env.kwargs.fault=unpicklable")
    assert "cannot save its state" in cli("resume", "run=a", "train.steps=768").stderr
    assert result(run)["steps"] >= 768


def test_resume_keeps_what_defines_the_run(cli, run):
    cli(*WALK, *QUICK_PPO, "name=a", "train.steps=128")
    assert "has finished" in cli("resume", "run=a").stdout
    assert "above that" in cli("resume", "run=a", "train.steps=100", code=2).stderr
    assert "keeps its settings" in cli("resume", "run=a", "algo.gamma=0.5", code=2).stderr


def test_a_run_of_a_later_release_asks_for_an_upgrade(cli, run):
    cli(*TINY, "name=a")
    for path in run.glob("checkpoints/*/manifest.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 2}))
    assert "Upgrade orchestrator" in cli("evaluate", code=2).stderr


def test_an_objective_may_be_one_to_minimise(cli, run):
    words = *TINY, "env.log_info=[distance]", "env.objective=distance", "env.minimize=true"
    cli(*words, "train.checkpoint_every=64", "algo.learning_rate=0.05", "name=a")
    distances = [x for _, x in points(run, "validation/default/distance")]
    assert (
        result(run)["best"]["validation"]["default"]["distance"] == min(distances) < max(distances)
    )
    assert result(run)["best"]["score"] == -min(distances)
    assert "lower is better" in cli("compare").stdout
