"""A policy from this disk or from MLflow."""

import re
import tempfile
from pathlib import Path

from orchestrator.policy.policy import Policy
from orchestrator.runs import loading
from orchestrator.support.confidential import concealed
from orchestrator.support.errors import UserError
from orchestrator.tracking.location import database_file, tracking_uri


def load_policy(
    run: str | Path,
    checkpoint: str | int = "best",
    output_dir: str | Path = "outputs",
    group: str | None = None,
) -> Policy:
    """The policy of a run: `latest`, its name, its folder or its MLflow id.

    It also takes a checkpoint's folder, a lone `policy.npz`, and a URI of MLflow's such as
    `models:/NAME/1` or `runs:/ID`. `checkpoint` is `best`, `last` or a step. A run with several
    groups of agents needs `group`. No learning library and no env is imported.
    """
    if not (isinstance(run, str) and re.match(r"[a-z][\w+.-]+:/", run)):
        return loading.load_policy(run, checkpoint, output_dir, group)
    from orchestrator.tracking.library import MlflowClient, MlflowException, mlflow

    is_set = mlflow.is_tracking_uri_set()
    store = mlflow.get_tracking_uri() if is_set else tracking_uri(Path(output_dir))
    if (path := database_file(store)) and not path.exists() and run.startswith(("runs", "models")):
        raise UserError(f"{run}: there is no MLflow store at {path}. Pass output_dir=FOLDER.")
    with tempfile.TemporaryDirectory() as scratch:
        try:
            registry = None if is_set else store
            whole = re.fullmatch(r"runs:/(\w+)/?", run)  # MLflow wants a path after the id.
            source = MlflowClient(store).get_run(whole[1]).info.artifact_uri if whole else run
            found = mlflow.artifacts.download_artifacts(
                source, dst_path=scratch, tracking_uri=store, registry_uri=registry
            )
        except (MlflowException, OSError) as error:
            raise UserError(concealed(f"{run} cannot be fetched from {store}: {error}")) from error
        return loading.load_policy(found, checkpoint, scratch, group)
