"""Runs that came from elsewhere, and secrets that must stay here."""

import json
import os
import pickle
import shutil

import pytest
import yaml
from harness import QUICK_PPO, TINY, finish, start

from orchestrator import load_policy
from orchestrator.config.compose import compose_config
from orchestrator.config.stored import as_tree
from orchestrator.envs.training import TrainingEnv
from orchestrator.support.confidential import concealed
from orchestrator_circuits.circuit.circuit import LIBRARY

SECRET = "correct-horse-battery"


@pytest.fixture
def downloaded(cli, tmp_path, untracked, monkeypatch):
    """Trains a run, and then goes on as another user."""

    def train(*words):
        cli(*words, "name=theirs")
        cli("evaluate", "run=theirs", "count=2")
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "someone-else"))
        return tmp_path / "outputs/runs/theirs"

    return train


def test_a_run_from_elsewhere_needs_consent_for_code_outside_the_plugins(cli, downloaded):
    downloaded(*TINY)
    for verb in ("evaluate", "rollout"):
        said = cli(verb, "run=theirs", code=2).stderr
        assert "sample_envs:Walk" in said and "allow_code=true" in said
        cli(verb, "run=theirs", "allow_code=true")
    cli("evaluate", "run=theirs", "env.id=sample_envs:Walk")


def test_nothing_that_an_edited_config_names_is_imported_or_unpickled(
    cli, tmp_path, downloaded, monkeypatch
):
    run = downloaded("env=cartpole", *QUICK_PPO, "train.steps=512", "env.test_cases=2")
    with monkeypatch.context() as patch:
        for name in ("load", "loads", "Unpickler"):
            patch.setattr(pickle, name, None)
        shutil.rmtree(run / "checkpoints/512/trainer")
        cli("evaluate", "run=theirs")
        load_policy(run)
    (tmp_path / "planted.py").write_text("open('imported', 'w').close()")
    original = (run / "config.yaml").read_text()
    for section, change in (
        ("env", {"_target_": "planted.Task"}),
        ("env", {"id": "planted:CartPole-v1"}),
        ("env", {"id": "orchestrator.support.files:sync"}),
        ("env", {"id": "orchestrator_rllib.cluster:prepare"}),
        ("env", {"id": "orchestrator_gym.pettingzoo_scenes:ParallelScenes"}),
        ("env", {"wrappers": {"custom": [{"_target_": "planted.Wrapper"}]}}),
        ("env", {"wrappers": {"_target_": "planted.Wrappers"}}),
        ("env", {"kwargs": {"a": "${oc.env:HOME}"}}),
        ("env", {"kwargs": {"a": "${oc.create:{_target_:planted.X}}"}}),
        ("algo", {"_target_": "orchestrator.__main__.main"}),
        ("train", {"_target_": "planted.Train"}),
        ("simulator", {"_target_": "planted.Simulator"}),
    ):
        tree = yaml.safe_load(original)
        tree[section] = (tree[section] or {}) | change
        (run / "config.yaml").write_text(yaml.safe_dump(tree))
        assert "allow_code=true" in cli("evaluate", "run=theirs", code=2).stderr, change
        load_policy(run)
    assert not (tmp_path / "imported").exists()


def test_scoring_a_run_from_elsewhere_writes_only_into_its_folder(cli, tmp_path, downloaded):
    run = downloaded("env=cartpole", *QUICK_PPO, "train.steps=512", "env.test_cases=2")
    tree = yaml.safe_load((run / "config.yaml").read_text())
    tree["choices"]["simulator"] = "x/../../../outside"
    (run / "config.yaml").write_text(yaml.safe_dump(tree))
    cli("evaluate", "run=theirs")
    assert {path.parent for path in tmp_path.rglob("*.csv")} == {run / "evaluations"}
    (run / "metrics.jsonl").rename(tmp_path / "mine")
    (run / "metrics.jsonl").symlink_to(tmp_path / "mine")
    assert "link metrics.jsonl" in cli("evaluate", "run=theirs", code=2).stderr


def test_a_run_from_elsewhere_reads_no_file_that_is_not_its_own(cli, tmp_path, downloaded):
    small = "env.num_envs=2", "env.test_cases=2", "env.validation_cases=2", "train.steps=32"
    run = downloaded("env=opamp", *QUICK_PPO, *small)
    cli("evaluate", "run=theirs")
    card = shutil.copy(LIBRARY / "generic.lib", tmp_path)
    tree = yaml.safe_load((run / "config.yaml").read_text())
    tree["env"]["models"] = "<run>/inputs/../../../../generic.lib"
    (run / "inputs").mkdir(exist_ok=True)
    (run / "config.yaml").write_text(yaml.safe_dump(tree))
    assert "outside its folder" in cli("evaluate", "run=theirs", code=2).stderr
    cli("evaluate", "run=theirs", f"env.models={card}")


def test_only_what_came_from_the_environment_is_stored_as_a_reference(monkeypatch):
    for name, value in (("MODE", "auto"), ("LOGIN", "{key: open-sesame}"), ("ODD", r"back\slash")):
        monkeypatch.setenv(name, value)
    kwargs = {"a": "${oc.env:MODE}", "b": "${oc.decode:${oc.env:LOGIN}}", "c": "${oc.env:ODD}"}
    wrapper = "[{_target_:sample_envs.Keyed,key:'${oc.env:ODD}'}]"
    config = compose_config([f"env.kwargs.{key}='{x}'" for key, x in kwargs.items()])
    assert config.env.kwargs["b"] == {"key": "open-sesame"}
    assert (as_tree(config)["env"]["kwargs"], as_tree(config)["device"]) == (kwargs, "auto")
    assert "slash" not in concealed(repr(config.env.kwargs))
    assert (
        b"slash"
        not in TrainingEnv(compose_config([f"env.wrappers.custom={wrapper}"]), 1).snapshot()
    )


def test_a_secret_reaches_the_env_and_no_file_log_or_store(tmp_path):
    (tmp_path / "licensed.py").write_text(
        "from sample_envs import Walk\n"
        "class Env(Walk):\n"
        "    calls = 0\n"
        "    def __init__(self, login):\n"
        f"        assert login == 'me:' + {SECRET[::-1]!r}[::-1]\n"
        "        super().__init__()\n"
        "        self.login = login\n"
        "    def step(self, action):\n"
        "        self.calls += 1\n"
        "        if self.calls == 150: raise OSError(f'refused {self.login}')\n"
        "        return super().step(action)\n"
    )
    words = *TINY, "env.id=licensed:Env", "env.kwargs.login=me:${oc.env:SITE}", "train.steps=2000"
    said = finish(start("-m", *words, cwd=tmp_path, SITE=SECRET), code=1)
    assert "refused me:$SITE" in said and SECRET not in said
    (run,) = (tmp_path / "outputs/runs").iterdir()
    assert "login: me:${oc.env:SITE}" in (run / "config.yaml").read_text()
    assert "refused me:$SITE" in json.loads((run / "result.json").read_text())["error"]
    files = [path for path in tmp_path.glob("outputs/**/*") if path.is_file()]
    assert {"mlflow.db", "log.txt", "core.pkl"} <= {path.name for path in files}
    assert not [path for path in files if SECRET.encode() in path.read_bytes()]


def test_a_stored_config_reads_the_environment_again_but_keeps_its_numbers(
    cli, untracked, monkeypatch
):
    monkeypatch.setattr(os, "environ", os.environ | {"GAME": "CartPole-v1", "JOB": "7"})
    words = "env=gym", "env.id=${oc.env:GAME}", "seed=${oc.env:JOB}", *QUICK_PPO
    cli(*words, "train.steps=128", "env.test_cases=2", "name=a")
    del os.environ["JOB"]
    assert "seed: 7" in cli("config=outputs/runs/a/config.yaml", "--cfg", "job").stdout
    cli("evaluate", "run=a")
    del os.environ["GAME"]
    assert "GAME" in cli("evaluate", "run=a", code=2).stderr


@pytest.mark.parametrize(
    "text",
    [
        f"postgresql://me:{SECRET}@db/runs",
        f"https://me:p@{SECRET}@server:5000",
        f"postgresql://me:a/{SECRET}@db/runs?sslpassword={SECRET}",
        f"mysql://db/runs?user=me&password={SECRET}&ssl=1",
        "the header was Bearer token-of-mine",
    ],
)
def test_passwords_are_concealed(text, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "token-of-mine")
    assert SECRET not in concealed(text) and "token-of-mine" not in concealed(text)
    assert concealed(text).startswith(text[:5])
