"""What a finished run gives MLflow: its policy as a model, its test cases, and its test scores."""

import contextlib
import json
import math
import tempfile
import time
from collections.abc import Iterator, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from orchestrator.policy.policy import GROUP, Policy
from orchestrator.policy.storage import FILE, read_policies, save_policies
from orchestrator.runs.checkpoints import Checkpoint, Checkpoints
from orchestrator.runs.folder import Run, slug
from orchestrator.runs.loading import IN_A_MODEL
from orchestrator.support.errors import RunError, UserError
from orchestrator.tracking import names, pyfunc
from orchestrator.tracking.database import Database
from orchestrator.tracking.library import MlflowClient, MlflowException, batches, entities, mlflow
from orchestrator.tracking.location import artifact_root

Result = Mapping[str, Any]


class Outcome:
    def __init__(
        self, client: MlflowClient, database: Database | None, run: Run, found: Any
    ) -> None:
        """`found` is the run as MLflow has it."""
        self._client, self._database, self._run, self._found = client, database, run, found
        self._id = found.info.run_id

    def push(self, result: Result) -> dict[str, str]:
        """Returns the id of each group's model."""
        models = self._push_models(result) if result["status"] == "finished" else {}
        if datasets := [self._dataset(result, name) for name in result["test"]]:
            self._client.log_inputs(self._id, datasets)
        when, step = int(1000 * (result.get("ended") or result["started"])), result["steps"]
        owners: list[str | None] = [*models.values()] or [None]
        metrics = [
            entities.Metric(key, value, when, step, model if name else None, *_named(result, name))
            for key, value, name in _scores(result)
            for model in (owners if name else [None])
        ]
        stale = {key for key in self._found.data.metrics if key.startswith(names.OF_THE_TEST)}
        if stale and self._database:
            self._database.forget_test(self._id)
        elif gone := stale - {metric.key for metric in metrics}:
            # A server has no call that deletes a metric, so a later point takes the score's place.
            later = max(
                step, *(x.step for k in gone for x in self._client.get_metric_history(self._id, k))
            )
            metrics += [entities.Metric(k, math.nan, int(1000 * time.time()), later) for k in gone]
        for batch in batches(metrics, 1000):
            self._client.log_batch(self._id, metrics=batch)
        return models

    def _dataset(self, result: Result, set_name: str) -> Any:
        name, digest = _named(result, set_name)
        source = {"uri": str(self._run.folder / "evaluations" / f"test_{slug(set_name)}.csv")}
        count = result.get("case_counts", {}).get(set_name)
        profile = json.dumps({"num_rows": count}) if count else None
        dataset = entities.Dataset(name, digest, "local", json.dumps(source), profile=profile)
        return entities.DatasetInput(dataset, [entities.InputTag("mlflow.data.context", "test")])

    def _push_models(self, result: Result) -> dict[str, str]:
        step = result.get("tested_step")
        try:
            checkpoint = Checkpoints(self._run.folder).choose("best" if step is None else str(step))
            policies = read_policies(checkpoint.folder)
        except (UserError, RunError):  # a sweep, or a run whose checkpoints are gone
            return {}
        logged = {model.tags.get(names.CHECKSUM): model.model_id for model in self.models()}
        models = {}
        for group, policy in policies.items():
            checksum = f"{group} {checkpoint.step} {checkpoint.manifest()['files'][FILE]}"
            models[group] = logged.pop(checksum, None) or self._log(
                group, policy, checkpoint, checksum
            )
        for earlier in logged.values():
            if not self.is_registered(earlier):
                self._client.delete_logged_model(earlier)
        return models

    def models(self) -> Iterator[Any]:
        """The models that we logged for this run and that still exist."""
        for output in self._found.outputs.model_outputs if self._found.outputs else ():
            with contextlib.suppress(MlflowException):
                if names.CHECKSUM in (model := self._client.get_logged_model(output.model_id)).tags:
                    yield model

    def is_registered(self, model_id: str) -> bool:
        try:
            versions = self._client.search_model_versions(f"run_id = '{self._id}'")
        except MlflowException:  # This server has no registry that can be searched.
            return True
        return any(model_id in f"{version.model_id} {version.source}" for version in versions)

    def _log(self, group: str, policy: Policy, checkpoint: Checkpoint, checksum: str) -> str:
        name = "policy" if group == GROUP else f"policy-{slug(group).replace('.', '-')}"
        choices = {
            k: x
            for k, x in self._found.data.params.items()
            if k in ("env", "algo", "backend", "seed")
        }
        model = self._client.create_logged_model(
            *(self._found.info.experiment_id, name, self._id),
            tags={names.CHECKSUM: checksum},
            params=choices | {"step": str(checkpoint.step)},
        )
        if self._database:
            place = artifact_root(self._run.output_dir) / "models" / model.model_id / "artifacts"
            self._database.place_model(model.model_id, place.as_uri())
        with tempfile.TemporaryDirectory() as scratch:
            folder = _save(
                policy, Path(scratch), mlflow.models.Model(run_id=self._id, model_id=model.model_id)
            )
            self._client.log_model_artifacts(model.model_id, str(folder))
        self._client.finalize_logged_model(model.model_id, "READY")
        self._client.log_outputs(
            self._id, [entities.LoggedModelOutput(model.model_id, checkpoint.step)]
        )
        return str(model.model_id)


def _save(policy: Policy, scratch: Path, header: Any) -> Path:
    (data := scratch / Path(IN_A_MODEL).name).mkdir()
    save_policies({GROUP: policy}, data)
    types, inputs, action = mlflow.types, pyfunc.inputs_of(policy), policy.action_layout
    specs: list[Any] = [
        types.TensorSpec(
            np.dtype(dtype), (-1, *shape), None if [name] == [*inputs] == ["observation"] else name
        )
        for name, (dtype, shape) in inputs.items()
    ]
    output = types.TensorSpec(np.dtype(action["dtype"]), (-1, *action["shape"]))
    params = types.ParamSchema([types.ParamSpec(pyfunc.ONE_EPISODE, "boolean", False)])
    mlflow.pyfunc.save_model(
        folder := scratch / "model",
        loader_module="orchestrator",
        data_path=str(data),
        mlflow_model=header,
        signature=mlflow.models.ModelSignature(types.Schema(specs), types.Schema([output]), params),
        # The project is not on PyPI, where its name could be a stranger's.
        pip_requirements=[f"{x}=={metadata.version(x)}" for x in ("numpy", "onnx", "onnxruntime")],
    )
    return folder


def _scores(result: Result) -> Iterator[tuple[str, float, str | None]]:
    """Each metric's key and value, and its set of cases if it is the policy's."""
    for name, means in result["test"].items():
        yield from ((names.as_key(f"test/{name}/{key}"), x, name) for key, x in means.items())
        for rival, theirs in result.get("baselines", {}).get(name, {}).items():
            for key, value in theirs.items():
                yield names.as_key(f"baseline/{name}/{rival}/{key}"), value, None
    if (score := (result.get("trial") or {}).get("score")) is not None:
        yield "trial/score", score, None
    if winner := result.get("winner"):
        yield from ((f"search/best_{key}", winner[key], None) for key in ("score", "trial"))


def _named(result: Result, set_name: str | None) -> tuple[Any, Any]:
    """A dataset's name and digest."""
    if set_name is None:
        return None, None
    return f"test_{set_name}", result.get("cases", {}).get(set_name, "unknown")
