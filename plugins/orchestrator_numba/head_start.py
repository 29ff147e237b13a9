"""The first run compiles the kernels in another process, while this one prepares its env."""

import contextlib
import os
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from orchestrator import PPO, Experience, RunError, Spaces
from orchestrator.toolkit.support import threads
from orchestrator.toolkit.workers import Worker
from orchestrator_numba.agent import Agent
from orchestrator_numba.epochs import run_epoch

_workers: list[Worker] = []


def begin() -> None:
    kernel: Any = run_epoch
    if threads() > 1 and not _workers and not getattr(kernel, "overloads", True):
        cache = Path(kernel.stats.cache_path)
        if os.access(cache, os.W_OK) and not any(
            cache.glob(f"*{kernel.py_func.__qualname__}*.nbi")
        ):
            _workers.append(Worker(Compiler, quiet=True))
            _workers[0].send("compile")


def wait() -> None:
    """Wait until the kernels are cached. If the worker failed, they compile on first use."""
    while _workers:
        with contextlib.closing(_workers.pop()) as worker, contextlib.suppress(RunError):
            worker.receive()


class Compiler:
    def compile(self) -> None:
        config: Any = SimpleNamespace(algo=PPO(), backend=SimpleNamespace(threads=1), seed=0)
        agent = Agent(config, Spaces(Box(-1, 1, (1,)), Box(-1, 1, (1,))), None)
        seen = np.zeros((2, 1), np.float32)
        agent.learn(Experience(seen, seen, *agent.act(seen, seen), seen[:, 0]), 0.0)
