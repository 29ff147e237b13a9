"""A batch spread over `env.workers` processes, several copies to each.

Gymnasium's `AsyncVectorEnv` spends a process on every copy and cannot hold a native batch.
"""

import contextlib
import faulthandler
import os
import socket
import sys
import time
import traceback
from collections.abc import Sequence
from itertools import pairwise
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from orchestrator.children import Child, ending
from orchestrator.envs.batch import BatchStep, add_info, info_row, local_batch
from orchestrator.errors import Crash, RunError, UserError
from orchestrator.failures import explained
from orchestrator.nests import join
from orchestrator.numba_cache import guard_numba_cache
from orchestrator.signals import leave_stopping_to_parent
from orchestrator.task import Task
from orchestrator.terminal import may_close

CLOSING_SECONDS = 5.0
"""For the envs' own `close`."""
ORPHAN_SECONDS = 1.0
"""For the same, once the run's process is dead or has stopped waiting for an answer."""


class WorkerBatch(VectorEnv[Any, Any, Any]):
    def __init__(self, task: Task, copies: int) -> None:
        edges = np.linspace(0, copies, min(task.workers, copies) + 1).astype(int).tolist()
        self._shares = [slice(start, end) for start, end in pairwise(edges)]
        facts = self._start("make", [(task, share.stop - share.start) for share in self._shares])[0]
        self.single_observation_space, self.single_action_space, self.time_limit = facts[:3]
        self.render_mode, self.metadata = facts[3], {**facts[4]}
        self.metadata["autoreset_mode"] = AutoresetMode.NEXT_STEP
        self.num_envs = copies
        self.observation_space = batch_space(self.single_observation_space, copies)
        self.action_space = batch_space(self.single_action_space, copies)

    def _start(self, request: str, arguments: Sequence[Any]) -> list[Any]:
        """Start the workers, and give their replies to a first request."""
        self._workers: list[tuple[Child, Connection]] = []
        self._is_busy = False
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"}
        try:
            for _ in self._shares:
                ours, theirs = socket.socketpair()
                with theirs:
                    command = [sys.executable, "-m", __name__, str(theirs.fileno())]
                    ends = [theirs.fileno()]
                    child = Child(command, ORPHAN_SECONDS, pass_fds=ends, env=environment)
                self._workers.append((child, Connection(ours.detach())))
            return self._ask(request, arguments)
        except BaseException:
            self.close_extras()
            raise

    def _ask(self, request: str, arguments: Sequence[Any] | None = None) -> list[Any]:
        replies, self._is_busy = [], True
        for index, (child, pipe) in enumerate(self._workers):
            message = cloudpickle.dumps((request, arguments and arguments[index]))
            try:
                pipe.send_bytes(message)
            except OSError:
                raise _death(child) from None
        for child, pipe in self._workers:
            try:
                replies.append(cloudpickle.loads(pipe.recv_bytes()))
            except (EOFError, OSError):
                raise _death(child) from None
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

    def render(self) -> Any:
        return tuple(frame for frames in self._ask("render") for frame in frames)

    def close_extras(self, **kwargs: Any) -> None:
        for _, pipe in self._workers:
            pipe.close()
        # If a request was cut short, a worker may be hanging in it.
        deadline = time.monotonic() + (ORPHAN_SECONDS if self._is_busy else CLOSING_SECONDS)
        for child, _ in self._workers:
            child.end(max(0.0, deadline - time.monotonic()))

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_workers": self._ask("save")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = state.copy()
        self._start("restore", state["_workers"])


def _death(child: Child) -> Crash:
    return Crash(f"An env worker process {ending(child.end(ORPHAN_SECONDS))}.")


class _Worker:
    """The requests that a worker answers."""

    def make(self, order: tuple[Task, int]) -> Any:
        self.env = env = local_batch(*order)
        spaces = env.single_observation_space, env.single_action_space
        return *spaces, getattr(env, "time_limit", None), env.render_mode, env.metadata

    def reset(self, arguments: dict[str, Any]) -> Any:
        return self.env.reset(**arguments)

    def step(self, actions: Any) -> Any:
        return self.env.step(actions)

    def render(self, _: None) -> Any:
        return self.env.render()

    def save(self, _: None) -> Any:
        return cloudpickle.dumps((self.env, np.random.get_state()))

    def restore(self, saved: bytes) -> None:
        self.env, random_state = cloudpickle.loads(saved)
        np.random.set_state(random_state)


def _serve(pipe: Connection) -> None:
    leave_stopping_to_parent()
    guard_numba_cache()
    faulthandler.enable(all_threads=False)  # shows the line of the env at which it crashed
    worker = _Worker()
    with contextlib.suppress(EOFError, OSError):  # the parent closed the pipe, or died
        while True:
            message = pipe.recv_bytes()
            try:
                with explained():
                    request, argument = cloudpickle.loads(message)
                    reply = cloudpickle.dumps(getattr(worker, request)(argument))
            except (UserError, RunError) as error:
                reply = cloudpickle.dumps(error)
            except Exception:
                reply = cloudpickle.dumps(RuntimeError(traceback.format_exc()))
            pipe.send_bytes(reply)
    if hasattr(worker, "env"):
        worker.env.close()


if __name__ == "__main__":
    with may_close():
        _serve(Connection(int(sys.argv[1])))
