"""A run's parameters, tags and description in MLflow."""

import hashlib
from typing import Any

from orchestrator.config.stored import LABELS, read_tree
from orchestrator.runs.folder import Run, shown_name
from orchestrator.support.typed import Tree, as_text, leaves
from orchestrator.tracking import names
from orchestrator.tracking.description import describe
from orchestrator.tracking.library import MlflowClient, batches, entities
from orchestrator.tracking.receipt import Receipt

LONGEST_PARAMETER, LONGEST_TAG = 6000, 8000


def push_labels(client: MlflowClient, found: Any, run: Run, result: Tree, receipt: Receipt) -> None:
    """`found` is the run as MLflow has it."""
    config = read_tree(path) if (path := run.folder / "config.yaml").exists() else {}
    known, wanted = found.data.params, _parameters(config, result)
    new = [entities.Param(key, value) for key, value in wanted.items() if key not in known]
    for batch in batches(new, 100):
        client.log_batch(found.info.run_id, params=batch)

    # MLflow never changes a parameter, but `resume` may change train.steps.
    tags = {f"resumed.{key}": x for key, x in wanted.items() if known.get(key, x) != x}
    tags |= dict(leaves(config.get("tags") or {})) | _own_tags(found, run, result)
    # A description that the user has edited in the UI is theirs.
    shown = found.data.tags.get(names.DESCRIPTION)
    if not shown or digest(shown) == receipt.get("description"):
        tags[names.DESCRIPTION] = describe(run, result, config.get("note"))
    texts = {names.as_key(key): as_text(value)[:LONGEST_TAG] for key, value in tags.items()}
    changed = [entities.RunTag(k, x) for k, x in texts.items() if found.data.tags.get(k) != x]
    for some in batches(changed, 100):
        client.log_batch(found.info.run_id, tags=some)
    if names.DESCRIPTION in texts:
        receipt["description"] = digest(texts[names.DESCRIPTION])


def _parameters(config: Tree, result: Tree) -> dict[str, str]:
    settings = {key: value for key, value in config.items() if key not in LABELS}
    settings |= {"trial": result["trial"]["number"]} if "trial" in result else {}
    return {
        names.as_key(key.removeprefix("choices.")): as_text(value)[:LONGEST_PARAMETER]
        for key, value in leaves(settings)
    }


def _own_tags(found: Any, run: Run, result: Tree) -> Tree:
    tags = {f"best.{k}": x for k, x in result.get("winner", {}).get("settings", {}).items()}
    if state := result.get("trial", {}).get("state"):
        tags |= {"trial.state": state, "mlflow.runName": shown_name(run, result)}
    elif found.info.run_name == found.data.tags.get(names.FOLDER):  # The folder may be renamed.
        tags["mlflow.runName"] = run.name
    return tags | {names.FOLDER: run.name}


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
