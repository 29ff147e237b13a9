"""A batch spread over `env.workers` processes, several copies to each.

Gymnasium's `AsyncVectorEnv` spends a process on every copy and cannot hold a native batch.
"""

import faulthandler
import time
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from orchestrator.envs.batch import Batch, BatchStep, add_info, info_row, local_batch
from orchestrator.envs.snapshots import replaced
from orchestrator.roles.task import Task
from orchestrator.support.errors import Crash
from orchestrator.support.names import define_in_script, defined_in_script
from orchestrator.support.nests import join
from orchestrator.support.numba_cache import guard_numba_cache
from orchestrator.support.pickling import dumps, loads
from orchestrator.support.resumable import Resumable, state_of
from orchestrator.support.workers import ORPHAN_SECONDS, Worker, WorkerLost

CLOSING_SECONDS = 5.0
"""The time allowed for the envs' own `close`."""


def make_batch(task: Task, copies: int) -> Batch:
    """The task's env with its single-env wrappers, in this process or in `task.workers` others."""
    return WorkerBatch(task, copies) if task.workers else local_batch(task, copies)


class WorkerBatch(Resumable, VectorEnv[Any, Any, Any]):
    def __init__(self, task: Task, copies: int) -> None:
        edges = np.linspace(0, copies, min(task.workers, copies) + 1).astype(int).tolist()
        self._shares = [slice(start, end) for start, end in pairwise(edges)]
        self._workers, self._is_busy = list[Worker](), False
        try:
            self._workers.extend(Worker(_Share) for _ in self._shares)
            facts = self._ask(
                "make", [(task, x.stop - x.start, defined_in_script(task)) for x in self._shares]
            )[0]
        except BaseException:
            self.close_extras()
            raise
        self.single_observation_space, self.single_action_space, self.time_limit = facts[:3]
        self.render_mode, self.metadata = facts[3], {**facts[4]}
        self.metadata["autoreset_mode"] = AutoresetMode.NEXT_STEP
        self.num_envs = copies
        self.observation_space = batch_space(self.single_observation_space, copies)
        self.action_space = batch_space(self.single_action_space, copies)

    def _ask(self, method: str, arguments: Sequence[Any] | None = None) -> list[Any]:
        """Call a method in every worker, each with its own argument.

        All replies are read before an error is raised, so that none is left in a pipe.
        """
        replies, self._is_busy = [], True
        for index, worker in enumerate(self._workers):
            worker.send(method, *([] if arguments is None else [arguments[index]]))
        for worker in self._workers:
            try:
                replies.append(worker.receive())
            except WorkerLost as lost:
                raise Crash(f"An env worker process {lost.how}.") from None
            except Exception as error:
                replies.append(error)
        self._is_busy = False
        for reply in replies:
            if isinstance(reply, Exception):
                raise reply
        return replies

    def _join_info(self, infos: Sequence[dict[str, Any]]) -> dict[str, Any]:
        joined: dict[str, Any] = {}
        for share, info in zip(self._shares, infos, strict=True):
            for index in range(share.stop - share.start if info else 0):
                add_info(joined, info_row(info, index), share.start + index, self.num_envs)
        return joined

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        arguments = [
            {
                "seed": None if seed is None else seed + share.start,
                "options": {key: values[share] for key, values in (options or {}).items()},
            }
            for share in self._shares
        ]
        observations, infos = zip(*self._ask("reset", arguments), strict=True)
        return join(observations), self._join_info(infos)

    def step(self, actions: Any) -> BatchStep:
        replies = self._ask("step", [actions[share] for share in self._shares])
        observations, rewards, ended, cut, infos = zip(*replies, strict=True)
        return join(observations), join(rewards), join(ended), join(cut), self._join_info(infos)

    def action_masks(self) -> list[Any] | None:
        masks = [mask for share in self._ask("action_masks") for mask in share]
        return masks if any(mask is not None for mask in masks) else None

    def render(self) -> Any:
        return tuple(frame for frames in self._ask("render") for frame in frames)

    def close_extras(self, **kwargs: Any) -> None:
        for worker in self._workers:
            worker.hang_up()
        # If a request was cut short, a worker may be hanging in it.
        deadline = time.monotonic() + (ORPHAN_SECONDS if self._is_busy else CLOSING_SECONDS)
        for worker in self._workers:
            worker.close(max(0.0, deadline - time.monotonic()))

    def get_state(self) -> dict[str, Any]:
        return {"workers": self._ask("save")}

    def set_state(self, state: Mapping[str, Any]) -> None:
        self._ask("restore", state["workers"])


class _Share:
    """One worker's copies, inside that worker."""

    def __init__(self) -> None:
        guard_numba_cache()
        faulthandler.enable(all_threads=False)  # It shows the line at which an env crashed.

    def make(self, order: tuple[Task, int, dict[str, Any]]) -> Any:
        task, copies, from_script = order
        define_in_script(from_script)
        self.env = env = local_batch(task, copies)
        spaces = env.single_observation_space, env.single_action_space
        return *spaces, getattr(env, "time_limit", None), env.render_mode, env.metadata

    def reset(self, arguments: dict[str, Any]) -> Any:
        return self.env.reset(**arguments)

    def step(self, actions: Any) -> Any:
        return self.env.step(actions)

    def action_masks(self) -> Any:
        masks = getattr(self.env, "action_masks", lambda: None)()
        return [None] * self.env.num_envs if masks is None else masks

    def render(self) -> Any:
        return self.env.render()

    def save(self) -> bytes:
        return dumps((state_of(self.env), np.random.get_state()))

    def restore(self, saved: bytes) -> None:
        state, random_state = loads(saved)
        self.env = replaced(self.env, state)
        np.random.set_state(random_state)

    def close(self) -> None:
        if hasattr(self, "env"):
            self.env.close()
