"""A trainer with its env, which are saved and restored as one."""

import pickle
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from orchestrator.envs.training import TrainingEnv
from orchestrator.policy.policy import GROUP, Policy
from orchestrator.policy.storage import read_policies
from orchestrator.roles.backend import Config, Job, is_large
from orchestrator.roles.trainer import Spaces, Trainer
from orchestrator.runs.checkpoints import TRAINER, Checkpoint
from orchestrator.support.files import check_format
from orchestrator.support.machine import threads
from orchestrator.training.groups.trainer import GroupsTrainer, TrainingScenes
from orchestrator.training.warm_start import starting_policies

FORMAT = 2
_Parts = tuple[TrainingEnv | TrainingScenes, list[Spaces], Callable[[int], Trainer]]
"""An env, the spaces of each policy that learns in it, and what builds a trainer on N threads."""


class TrainingState:
    def __init__(
        self,
        config: Config,
        start: Checkpoint | None,
        fresh_episodes: bool,
        initial: Policy | None = None,
    ) -> None:
        """`initial` takes the place of `train.init_from`, for an env with one agent."""
        random.seed(config.seed)
        np.random.seed(config.seed)
        saved = _read_core(start) if start else None
        # Change the random stream, or a retry from the very start would replay the crash.
        stream = 2**31 if fresh_episodes and not start else 0
        if config.env.has_groups:
            self.env, spaces, build = _for_groups(config, start, stream)
        else:
            policy = None if start else initial or starting_policies(config).get(GROUP)
            self.env, spaces, build = _for_one_agent(config, policy, stream)
        try:
            usual = min(threads(), 4) if any(is_large(config, own) for own in spaces) else 1
            # Sums are split by thread, so a resume on other threads would round differently.
            self._threads = config.backend.threads or (saved["threads"] if saved else usual)
            self.trainer = build(self._threads)
            if start and saved:
                is_exact = self.env.restore(saved["env"], fresh_episodes)
                self.trainer.restore(start.folder / TRAINER, fresh_episodes=not is_exact)
                set_random_state(saved["random"])
        except BaseException:
            self.env.close()
            raise

    def save(self, folder: Path) -> None:
        saved = {"format": FORMAT, "env": self.env.snapshot(), "random": random_state()}
        (folder / TRAINER / "core.pkl").write_bytes(
            pickle.dumps(saved | {"threads": self._threads})
        )
        self.trainer.save(folder / TRAINER)

    def close(self) -> None:
        try:
            self.trainer.close()
        finally:
            self.env.close()


def _for_one_agent(config: Config, policy: Policy | None, stream: int) -> _Parts:
    """With one agent the library collects, so that users' subclasses and callbacks work."""
    env, initial = TrainingEnv(config, stream=stream), policy.network if policy else None
    if policy:
        env.take_over(policy)
    return env, [env.spaces], lambda count: config.backend.build(Job(config, env, count, initial))


def _for_groups(config: Config, start: Checkpoint | None, stream: int) -> _Parts:
    """With groups the core collects, as the libraries are slower with agents that come and go."""
    given = read_policies(start.folder) if start else starting_policies(config)
    env = TrainingScenes(config, given, stream)
    spaces = [collector.spaces for collector in env.collectors.values()]
    return env, spaces, lambda count: GroupsTrainer(config, env, given, count)


def _read_core(checkpoint: Checkpoint) -> dict[str, Any]:
    path = checkpoint.folder / TRAINER / "core.pkl"
    check_format(saved := {"format": 1, **pickle.loads(path.read_bytes())}, FORMAT, path)
    return saved


def random_state() -> tuple[Any, Any]:
    return random.getstate(), np.random.get_state()


def set_random_state(state: tuple[Any, Any]) -> None:
    random.setstate(state[0])
    np.random.set_state(state[1])
