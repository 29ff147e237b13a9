"""A stored run's config and policy."""

from collections.abc import Sequence
from pathlib import Path

from orchestrator.config.schema import Config
from orchestrator.config.stored import read_tree
from orchestrator.policy.policy import Policy
from orchestrator.policy.storage import read_policy
from orchestrator.runs.checkpoints import Checkpoints
from orchestrator.runs.folder import Run, find


def load_policy(
    run: str | Path, checkpoint: str | int = "best", output_dir: str | Path = "outputs"
) -> Policy:
    """The policy of a run: `latest`, its name, its folder or its MLflow id.

    `checkpoint` is `best`, `last` or a step. No learning library and no env is imported.
    """
    folder = find(str(run), Path(output_dir)).folder
    return read_policy(Checkpoints(folder).choose(str(checkpoint)).folder)


def load_config(run: Run, overrides: Sequence[str] = ()) -> Config:
    from orchestrator.config.compose import load

    return load(overrides, read_tree(run.folder / "config.yaml"))
