"""A uniform replay buffer in flat arrays.

RLlib's own builds an episode object for every sampled step, which costs several times the update.
"""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from ray.rllib.policy.sample_batch import SampleBatch

from orchestrator import JobEnv
from orchestrator.toolkit.backends import unnormalise
from orchestrator.toolkit.support import Resumable


class Replay(Resumable):
    """It holds values that are not normalised, and normalises them when they are sampled."""

    saved: ClassVar = {"added": "_added", "rng": "_rng"}

    def __init__(self, capacity: int, seed: int) -> None:
        self._capacity, self._added = capacity, 0
        self._rng = np.random.default_rng(seed)
        self._columns: dict[str, Any] = {}

    def add(self, episodes: Iterable[Any]) -> None:
        for episode in episodes:
            observations, steps = np.asarray(episode.get_observations()), len(episode)
            rows = {
                Columns.OBS: observations[:-1],
                Columns.NEXT_OBS: observations[1:],
                Columns.ACTIONS: np.asarray(episode.get_actions()),
                Columns.REWARDS: np.asarray(episode.get_rewards(), np.float32),
                Columns.TERMINATEDS: (np.arange(steps) == steps - 1) & episode.is_terminated,
            }
            self._put(np.arange(self._added, self._added + steps) % self._capacity, rows)
            self._added += steps

    def _put(self, places: Any, rows: dict[str, Any]) -> None:
        for name, values in rows.items():
            if name not in self._columns:
                self._columns[name] = np.zeros((self._capacity, *values.shape[1:]), values.dtype)
            self._columns[name][places] = values

    def sample(self, size: int, env: JobEnv, device: torch.device) -> Any:
        rows = self._rng.integers(min(self._added, self._capacity), size=size)
        columns = {name: values[rows] for name, values in self._columns.items()}
        for name in (Columns.OBS, Columns.NEXT_OBS):
            columns[name] = env.normalise_observations(columns[name])
        columns[Columns.REWARDS] = env.normalise_rewards(columns[Columns.REWARDS])
        columns["weights"] = columns["n_step"] = np.ones(size, np.float32)
        return SampleBatch({name: torch.from_numpy(x).to(device) for name, x in columns.items()})

    def unnormalise(self, env: JobEnv, running: Iterable[Any]) -> None:
        """Convert a buffer that was stored normalised, and the observations yet to be added."""
        used = self.get_state()["columns"]
        seen = [used[Columns.OBS], used[Columns.NEXT_OBS]]
        for episode in running:
            if episode.is_reset:
                seen.append(episode.get_observations(-1).copy())
                episode.set_observations(new_data=seen[-1], at_indices=-1)
        unnormalise(env, seen, used[Columns.REWARDS])

    def get_state(self) -> dict[str, Any]:
        used = {name: values[: self._added] for name, values in self._columns.items()}
        return super().get_state() | {"columns": used}

    def set_state(self, state: Mapping[str, Any]) -> None:
        super().set_state(state)
        self._put(slice(self._added), state["columns"])
