"""MLflow itself, imported with the switches that it reads on import."""

import logging
import os
import warnings
from collections.abc import Iterator, Sequence
from typing import TypeVar

from orchestrator.tracking.location import QUIET

os.environ.update(QUIET, MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR="false")
# The mirror does the retrying, so that it can log an outage.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "30")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")

import mlflow as mlflow
from mlflow import MlflowClient as MlflowClient
from mlflow import entities as entities
from mlflow.exceptions import MlflowException as MlflowException
from mlflow.store.artifact.artifact_repository_registry import (
    get_artifact_repository as get_artifact_repository,
)
from mlflow.system_metrics.system_metrics_monitor import (
    SystemMetricsMonitor as SystemMetricsMonitor,
)

logging.getLogger("mlflow").setLevel(logging.ERROR)
warnings.filterwarnings("ignore", ".*An input example was not provided")  # We give the signature.
T = TypeVar("T")


def batches(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    """MLflow limits how much one call may log."""
    return (items[start : start + size] for start in range(0, len(items), size))


def close_connections(uri: str) -> None:
    """MLflow keeps its connections open, and they follow a file that was set aside or deleted."""
    from mlflow.store.model_registry.sqlalchemy_store import SqlAlchemyStore as Registry
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore as Tracking

    for store in (Tracking, Registry):
        if engine := getattr(store, "_engine_map", {}).get(uri):
            engine.dispose()
