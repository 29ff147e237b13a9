"""A trainer with its env, which are saved and restored as one."""

import pickle
import random
from pathlib import Path
from typing import Any

import numpy as np

from orchestrator.backend import GROUP, Job, is_large
from orchestrator.config.schema import Config
from orchestrator.envs.training import TrainingEnv
from orchestrator.machine import threads
from orchestrator.policy.policy import Policy
from orchestrator.runs.checkpoints import TRAINER, Checkpoint
from orchestrator.runs.loading import load_policy


class Learner:
    def __init__(self, config: Config, start: Checkpoint | None, fresh_episodes: bool) -> None:
        random.seed(config.seed)
        np.random.seed(config.seed)
        # With no checkpoint to go on from, only another stream gives other episodes.
        self.env = TrainingEnv(config, stream=2**31 if fresh_episodes and not start else 0)
        try:
            if start is None:
                self._begin(config)
            else:
                self._resume(config, start.folder / TRAINER, fresh_episodes)
        except BaseException:
            self.env.close()
            raise

    def _begin(self, config: Config) -> None:
        initial = None
        if config.train.init_from:
            policy = load_policy(config.train.init_from)
            initial = policy.network
            returns = self.env.statistics[1] and (policy.reward_moments or self.env.statistics[1])
            self.env.statistics = policy.preprocessing.moments, returns
        usual = min(threads(), 4) if is_large(config, self.env.spaces) else 1
        self._threads = config.backend.threads or usual
        self.trainer = config.backend.build(Job(config, self.env, self._threads, initial))

    def _resume(self, config: Config, folder: Path, fresh_episodes: bool) -> None:
        saved = pickle.loads((folder / "core.pkl").read_bytes())
        # Sums are split by thread, so another number of threads would round differently.
        self._threads = config.backend.threads or saved["threads"]
        self.trainer = config.backend.build(Job(config, self.env, self._threads))
        is_exact = self.env.restore(saved["env"], fresh_episodes)
        self.trainer.restore(folder, fresh_episodes=not is_exact)
        set_random_state(saved["random"])

    def save(self, folder: Path) -> None:
        saved = {"env": self.env.snapshot(), "random": random_state(), "threads": self._threads}
        (folder / TRAINER / "core.pkl").write_bytes(pickle.dumps(saved))
        self.trainer.save(folder / TRAINER)

    def policy(self) -> Policy:
        return self.trainer.policies()[GROUP]

    def close(self) -> None:
        try:
            self.trainer.close()
        finally:
            self.env.close()


def random_state() -> tuple[Any, Any]:
    return random.getstate(), np.random.get_state()


def set_random_state(state: tuple[Any, Any]) -> None:
    random.setstate(state[0])
    np.random.set_state(state[1])
