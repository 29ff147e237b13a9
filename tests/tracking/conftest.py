import shutil
from contextlib import chdir, nullcontext

import pytest
from harness import TINY, small_run

from orchestrator.cli import main
from orchestrator.tracking.following import follow

NOTE = "<b>bold?</b> ![x](http://127.0.0.1:9/x.png) a|b"
LOCKS = ["env.id=sample_masks:Locks", "env.action_mask=true", "env.wrappers.frame_stack=2"]


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    """An output folder with its store. The runs a and b are in one experiment, locks in another."""
    folder = tmp_path_factory.mktemp("original")
    with chdir(folder), pytest.MonkeyPatch.context() as patch:
        patch.setattr("orchestrator.training.experiment.tracked", lambda run: nullcontext())
        assert main([*TINY, "name=a", "tags.team=blue", f"note={NOTE}"]) == 0
        assert main([*TINY, "name=b", "seed=1"]) == 0
        patch.setenv("MLFLOW_EXPERIMENT_NAME", "named")
        assert main([*LOCKS, *small_run("sb3", "ppo"), "train.steps=48", "name=locks"]) == 0
        follow(folder / "outputs")
    return folder / "outputs"


@pytest.fixture
def outputs(original, cli, tmp_path, monkeypatch):
    """A copy of it. Runs are sent from this process, which saves starting MLflow again."""
    from orchestrator.runs.folder import Run
    from orchestrator.tracking.store import Store

    class Sent:
        def __init__(self, run: Run):
            self.run = run

        def __enter__(self):
            pass

        def __exit__(self, *_):
            Store(self.run.output_dir).push(self.run)

    for module in ("training.experiment", "tracking.tracker"):
        monkeypatch.setattr(f"orchestrator.{module}.tracked", Sent)
    return shutil.copytree(original, tmp_path / "outputs")
