import shutil
from contextlib import nullcontext

import optuna
import pytest
import yaml
from harness import TINY, mlflow_client, mlflow_runs, result
from optuna.trial import TrialState

from orchestrator.roles.backend import Config
from orchestrator.roles.task import Task
from orchestrator.support.typed import build_settings
from orchestrator.sweeps.processes import Processes
from orchestrator.training.experiment import create_run, train_and_test

SEARCH = ["-m", *TINY, "algo.learning_rate=tag(log,interval(1e-6,1e-1))", "sweep=s"]


def study(tmp_path):
    return optuna.load_study(
        study_name="s", storage=f"sqlite:///{tmp_path}/outputs/sweeps/s/study.db"
    )


@pytest.fixture
def in_process(monkeypatch):
    """Jobs run here, sparing each the import of torch. A true item interrupts the sweep."""
    interruptions = []

    def launch(self, jobs, sweep, stop):
        for job in jobs:
            config, run = build_settings(Config, job.config), job.run(sweep.output_dir)
            if interruptions and interruptions.pop():
                raise KeyboardInterrupt
            create_run(config, sweep.output_dir, job.name, parent=job.parent, title=job.title)
            train_and_test(run, config, job.prune_below, track=False)
            yield job, ""

    monkeypatch.setattr(Processes, "launch", launch)
    monkeypatch.setattr("orchestrator.sweeps.sweep.tracked", lambda run: nullcontext())
    return interruptions


@pytest.mark.parametrize("swept", ["seed=0,1", "algo.gamma=interval(0.5,1)"])
def test_a_number_stays_a_number_as_a_key(cli, tmp_path, in_process, swept):
    in_process += [True, False]
    trials = ["hydra.sweeper.n_trials=2"] * ("interval" in swept)
    words = *TINY, "env.id=sample_envs:Priced", "+env.kwargs={prices:{0:1.5}}", "train.steps=128"
    cli("-m", *words, swept, *trials, "sweep=s", code=1)
    cli("resume", "sweep=s")
    files = [*tmp_path.glob("outputs/runs/*/config.yaml"), *tmp_path.rglob("best.yaml")]
    kept = [yaml.safe_load(path.read_text())["env"]["kwargs"] for path in files]
    assert kept == [{"prices": {0: 1.5}}] * (2 + len(trials))


def test_a_search_ends_with_a_config_that_runs(cli, tmp_path, untracked):
    said = cli(
        *SEARCH, "algo.activation=tanh,relu", "algo.epochs=range(1,4)", "hydra.sweeper.n_trials=2"
    )
    assert "config=" in said.stdout
    best = study(tmp_path).best_trial.params
    cli(f"config={tmp_path}/outputs/sweeps/s/best.yaml", "name=best")
    folder = tmp_path / "outputs/runs/best"
    algo = yaml.safe_load((folder / "config.yaml").read_text())["algo"]
    assert (algo["learning_rate"], algo["activation"]) == (
        best["algo.learning_rate"],
        best["algo.activation"],
    )
    assert result(folder)["best"]["score"] == study(tmp_path).best_value
    assert result(folder)["test"]


def test_trials_average_their_seeds_prune_and_never_see_test_cases(
    cli, tmp_path, in_process, monkeypatch
):
    splits, cases = set(), Task.cases
    monkeypatch.setattr(Task, "cases", lambda *args: splits.add(args[1]) or cases(*args))
    settings = ["n_trials=10", "seeds=2", "n_startup_trials=3"]
    in_process += [True, *[False] * 5]
    cli(
        *SEARCH,
        "train.checkpoint_every=128",
        *(f"hydra.sweeper.{word}" for word in settings),
        code=1,
    )
    cli("resume", "sweep=s")
    assert splits == {"validation"}
    trials = study(tmp_path).trials
    assert len({trial.params["algo.learning_rate"] for trial in trials}) == len(trials) == 10
    assert {trial.state for trial in trials} == {TrialState.COMPLETE, TrialState.PRUNED}
    for trial in trials:
        runs = [
            result(folder) for folder in (tmp_path / "outputs/runs").glob(f"s-{trial.number}-*")
        ]
        if trial.state == TrialState.COMPLETE:
            assert trial.value == sum(run["best"]["score"] for run in runs) / 2
        else:
            assert [run["steps"] < 512 for run in runs if run["status"] == "pruned"] == [True]

    cli("runs")
    found, best = mlflow_runs(mlflow_client(tmp_path / "outputs")), study(tmp_path).best_trial
    top = max(found, key=lambda run: run.data.metrics.get("trial/score", -1e9))
    assert top.data.metrics["trial/score"] == best.value
    names = [run.info.run_name for run in found if run.data.params.get("trial") == str(best.number)]
    assert sorted(names)[0].startswith(f"trial {best.number} (best) seed=0 learning_rate=")
    pruned = {run.data.params["trial"] for run in found if "(pruned)" in run.info.run_name}
    assert pruned == {str(trial.number) for trial in trials if trial.state == TrialState.PRUNED}
    (parent,) = (run.data for run in found if run.info.run_name == "s")
    assert float(parent.tags["best.algo.learning_rate"]) == best.params["algo.learning_rate"]
    assert f"Trial {best.number} wins" in parent.tags["mlflow.note.content"]


def test_a_trial_that_crashed_goes_on_at_a_resume(cli, tmp_path):
    faulty = "env.kwargs.fault=crash_once", "env.kwargs.fault_from=61", "train.steps=768"
    assert "went away" in cli(*SEARCH, *faulty, "hydra.sweeper.n_trials=1", code=1).stderr
    cli("resume", "sweep=s")
    assert [trial.state for trial in study(tmp_path).trials] == [TrialState.COMPLETE]


def test_a_trial_that_diverges_does_not_keep_the_search_from_finishing(cli, tmp_path):
    faulty = "env.kwargs.fault=huge_reward", "env.kwargs.fault_from=1"
    assert "training stops" in cli(*SEARCH, *faulty, "hydra.sweeper.n_trials=1").stderr
    assert [trial.state for trial in study(tmp_path).trials] == [TrialState.PRUNED]


def test_a_search_keeps_its_source_its_new_size_and_its_own_runs(
    cli, tmp_path, in_process, untracked
):
    cli(*TINY, "name=source")
    cli(*SEARCH, "train.init_from=latest", "hydra.sweeper.n_trials=1")
    in_process.append(True)
    cli("resume", "sweep=s", "hydra.sweeper.n_trials=4", code=1)
    cli("resume", "sweep=s")
    sources = [trial.user_attrs["config"]["train"]["init_from"] for trial in study(tmp_path).trials]
    assert sources == [str(tmp_path / "outputs/runs/source")] * 4
    shutil.rmtree(tmp_path / "outputs/sweeps")
    assert "is in the way" in cli(*SEARCH, code=2).stderr
