"""A trainer with its env, which are saved and restored as one."""

import pickle
import random
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from orchestrator.envs.training import TrainingEnv
from orchestrator.policy.policy import GROUP, Policy
from orchestrator.policy.storage import read_policies
from orchestrator.roles.agents import MultiAgentTask
from orchestrator.roles.backend import Config, Job, is_large
from orchestrator.roles.trainer import Trainer
from orchestrator.runs.checkpoints import TRAINER, Checkpoint
from orchestrator.support.files import check_format
from orchestrator.support.machine import threads
from orchestrator.training.groups.trainer import Team, TrainingScenes
from orchestrator.training.warm_start import starting_policies

FORMAT = 2


class TrainingState:
    def __init__(self, config: Config, start: Checkpoint | None, fresh_episodes: bool) -> None:
        random.seed(config.seed)
        np.random.seed(config.seed)
        # With no checkpoint to go on from, only another stream gives other episodes.
        stream = 2**31 if fresh_episodes and not start else 0
        self.env: TrainingEnv | TrainingScenes
        if isinstance(config.env, MultiAgentTask):
            given = read_policies(start.folder) if start else starting_policies(config)
            self.env = TrainingScenes(config, given, stream)
        else:
            given = {} if start else starting_policies(config)
            self.env = TrainingEnv(config, stream=stream)
        try:
            saved = start and pickle.loads((start.folder / TRAINER / "core.pkl").read_bytes())
            if start and saved:
                check_format({"format": 1, **saved}, FORMAT, start.folder / TRAINER / "core.pkl")
            # Sums are split by thread, so another number of threads would round differently.
            usual = saved["threads"] if saved else self._usual_threads(config)
            self._threads = config.backend.threads or usual
            self.trainer = self._build(config, given)
            if start and saved:
                is_exact = self.env.restore(saved["env"], fresh_episodes)
                self.trainer.restore(start.folder / TRAINER, fresh_episodes=not is_exact)
                set_random_state(saved["random"])
        except BaseException:
            self.env.close()
            raise

    def _usual_threads(self, config: Config) -> int:
        env = self.env
        fed = env.collectors.values() if isinstance(env, TrainingScenes) else [env]
        return min(threads(), 4) if any(is_large(config, x.spaces) for x in fed) else 1

    def _build(self, config: Config, given: Mapping[str, Policy]) -> Trainer:
        if isinstance(self.env, TrainingScenes):
            return Team(config, self.env, given, self._threads)
        if policy := given.get(GROUP):
            self.env.take_over(policy)
        initial = policy.network if policy else None
        return config.backend.build(Job(config, self.env, self._threads, initial))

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


def random_state() -> tuple[Any, Any]:
    return random.getstate(), np.random.get_state()


def set_random_state(state: tuple[Any, Any]) -> None:
    random.setstate(state[0])
    np.random.set_state(state[1])
