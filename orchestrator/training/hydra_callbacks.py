"""`hydra.callbacks`, called as Hydra calls them."""

import contextlib
import copy
import logging
import os
from collections.abc import Callable, Iterator
from typing import Any, Literal

from hydra._internal.callbacks import Callbacks
from hydra.core.utils import JobReturn, JobStatus

from orchestrator.config.session import as_current, as_mistakes
from orchestrator.runs.folder import Run, best_objective
from orchestrator.support.logs import show_logger
from orchestrator.support.typed import Tree


class HydraCallbacks:
    """A job's return value is its best validation objective."""

    def __init__(self, tree: Tree, node: Tree) -> None:
        """`node` is Hydra's own part of the config. An empty one has no callbacks."""
        self._tree, self._node, self._callbacks = tree, copy.deepcopy(node), Callbacks()
        self._ended: JobReturn | None = None
        if node.get("callbacks"):
            with as_mistakes("hydra.callbacks: "), as_current(tree, node) as config:
                self._callbacks = Callbacks(config)
        for callback in self._callbacks.callbacks:
            show_logger(logging.getLogger(type(callback).__module__))

    def _notify(self, event: str, **arguments: Any) -> None:
        if self._callbacks.callbacks:
            with as_current(self._tree, self._node) as config:
                getattr(self._callbacks, event)(config=config, **arguments)

    @contextlib.contextmanager
    def around(self, kind: Literal["run", "multirun"]) -> Iterator[None]:
        name = self._node.get("job", {}).get("config_name")
        self._notify(f"on_{kind}_start", config_name=name)
        try:
            yield
        finally:
            ended = {"job_return": self._ended} if kind == "run" else {}
            self._notify(f"on_{kind}_end", config_name=name, **ended)

    def job(self, run: Run, work: Callable[[], None]) -> None:
        if not self._callbacks.callbacks:
            work()
            return
        self._node["runtime"]["output_dir"] = str(run.folder)
        self._notify("on_job_start", task_function=work)
        with as_current(self._tree, self._node) as config:
            words, name = self._node["overrides"]["task"], self._node["job"]["name"]
            self._ended = ended = JobReturn(words, config, config, os.getcwd(), name)  # noqa: PTH109
        try:
            work()
            ended.status, ended.return_value = JobStatus.COMPLETED, best_objective(run.result())
        except BaseException as error:
            ended.status, ended.return_value = JobStatus.FAILED, error
            raise
        finally:
            self._notify("on_job_end", job_return=ended)
