"""The example plugin, which must be installed: pip install --no-deps -e examples/ev_charging"""

import ast
import csv
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import orchestrator
from ev_charging.simulator import SharedFeeder
from orchestrator import load_policy, rollout
from orchestrator.config import compose, session
from orchestrator.testing import CHECKS, Subject

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "ev_charging"
SMALL = ["env.validation_cases=4", "env.test_cases=12", "name=small"]


def python(*words):
    done = subprocess.run([sys.executable, *map(str, words)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def result():
    return json.loads(Path("outputs/runs/small/result.json").read_text())


def test_it_imports_only_what_orchestrator_exports():
    imported = set()
    for path in EXAMPLE.glob("ev_charging/*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                imported |= {prefix + alias.name for alias in node.names}
    ours = {name for name in imported if name.startswith("orchestrator")}
    assert "orchestrator.Task" in ours
    assert ours <= {f"orchestrator.{name}" for name in orchestrator.__all__}


def test_the_tutorial_quotes_the_example_as_it_is():
    tutorial = (ROOT / "docs" / "plugins.md").read_text()
    quotes = re.findall(r"\(\.\./(examples/\S+)\):\n\n```\w+\n(.*?)```", tutorial, re.DOTALL)
    assert len(quotes) >= 8
    for path, quote in quotes:
        text = (ROOT / path).read_text()
        for piece in re.split(r"\n *\.\.\.\n", quote):
            assert piece.strip("\n") in text, path


@given(st.lists(st.tuples(st.floats(0, 1), st.floats(0, 80)), min_size=1, max_size=8))
def test_no_limit_is_passed_and_no_power_is_held_back(chargers):
    throttles, needs = np.array(chargers).T
    delivered, bought = SharedFeeder().charge(throttles, needs)
    wanted = np.minimum(11 * throttles, needs)
    assert (delivered <= wanted).all()
    assert bought.sum() == pytest.approx(min(33, wanted.sum() / 0.92))
    assert delivered == pytest.approx(0.92 * bought)


def test_every_policy_meets_the_same_day_and_every_kwh_is_accounted_for():
    # With these prices a day's return is minus the cost and, per kWh that was missed, 1 or 2.
    def days(throttle, shortfall):
        prices = ["env.tariff_eur_per_kwh=0", f"env.shortfall_eur_per_kwh={shortfall}"]
        return rollout(settings=["env=ev_charging", *prices], policy=lambda _: [throttle] * 4)

    task = compose.compose_config(["env=ev_charging"]).env
    for idle, slow, dearer in zip(days(0, 1), days(0.3, 1), days(0.3, 2), strict=True):
        env = task.make_env(1)
        env.reset(seed=slow.case["seed"])
        info = [env.step(action) for action in slow.actions][-1][-1]
        asked, missed = -idle.raw_rewards.sum(), (slow.raw_rewards - dearer.raw_rewards).sum()
        assert 0 < missed < asked == pytest.approx(info["energy_kwh"] + missed)
        assert -slow.raw_rewards.sum() == pytest.approx(info["cost_eur"] + missed)


def test_check_finds_no_fault(cli):
    assert "No faults found" in cli("check", "env=ev_charging", "steps=200").stdout


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("env.objective=cost", "would keep the dearest checkpoint"),
        ("simulator=table", "Use simulator=shared_feeder"),
        ("simulator.grid_kw=0", "greater than 0"),
        ("env.charger=2", "Did you mean 'env.chargers'?"),
    ],
)
def test_mistakes(cli, word, message):
    assert message in cli("env=ev_charging", "algo=sac", word, code=2).stderr


@pytest.mark.parametrize("backend", ["sb3", "rllib"])
def test_the_preset_trains_and_scores_the_same_in_a_new_process(cli, untracked, backend):
    short = ["train.steps=640", "train.checkpoint_every=320", "algo.learning_starts=256"]
    cli("env=ev_charging", "algo=sac", f"backend={backend}", *short, *SMALL)
    policy = load_policy("small", "last")
    assert policy.preprocessing.moments.mean.shape == (5 * 15,)
    hidden = [(len(layer.bias), layer.activation) for layer in policy.network.actor[:-1]]
    assert hidden == [(256, "leaky_relu")] * 3
    assert (
        load_policy("small", 320).network.actor[0].weight != policy.network.actor[0].weight
    ).any()
    assert result()["baselines"]["default"]["charge_on_arrival"]["energy"] > 0
    assert Path("outputs/runs/small/plots/test_default_cost.png").is_file()
    python("-m", "orchestrator", "evaluate", "run=small", "out=again.csv")
    tested = Path("outputs/runs/small/evaluations/test_default.csv").read_text()
    assert Path("again.csv").read_text() == tested
    costs = [float(row["cost"]) for row in csv.DictReader(tested.splitlines())]
    assert np.mean(costs) == pytest.approx(result()["test"]["default"]["cost"])


@pytest.fixture
def search_configs(monkeypatch):
    """`--config-dir` lasts as long as its process, and other tests share this one."""
    monkeypatch.setattr(session, "user_dirs", [])
    return EXAMPLE / "search_conf"


def test_the_tutorials_backend_runs_from_its_config_folder(cli, untracked, search_configs):
    words = ["env=ev_charging", "algo=cem", "backend=numpy", "train.steps=6144", *SMALL]
    cli("--config-dir", search_configs, *words)
    (layer,) = load_policy("small").network.actor
    assert layer.weight.shape == (4, 15)
    assert (result()["steps"], result()["status"]) == (6144, "finished")
    assert result()["test"]["default"]["energy"] > 0


def test_the_tutorials_backend_conforms(search_configs):
    session.add_config_dir(search_configs)
    for check in CHECKS:
        check(Subject("numpy", "cem", "Box"))
