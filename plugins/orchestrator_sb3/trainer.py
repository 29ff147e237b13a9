"""Drives a Stable-Baselines3 model one rollout at a time."""

import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from stable_baselines3.common.noise import VectorizedActionNoise

from orchestrator import GROUP, Job, JobEnv, OffPolicy, Policy
from orchestrator.toolkit.backends import (
    UNNORMALISED,
    ActionNoise,
    TrainingEnv,
    read_torch_state,
    unnormalise,
    without_underscores,
    write_torch_state,
)
from orchestrator_sb3.callbacks import WholeRun, make_callbacks
from orchestrator_sb3.model import Model
from orchestrator_sb3.vec_env import ReplayEnv, SameStepEnv

# What `model.save` leaves out or `model.load` starts afresh, by its name in a checkpoint.
_STATE = {
    "num_timesteps": "num_timesteps",
    "n_updates": "_n_updates",
    "n_calls": "_n_calls",
    "episode_num": "_episode_num",
    "exploration_rate": "exploration_rate",
    "last_obs": "_last_obs",
    "last_original_obs": "_last_original_obs",
    "last_episode_starts": "_last_episode_starts",
    "action_space": "action_space",
    "lstm_states": "_last_lstm_states",
    "episodes": "ep_info_buffer",
    "successes": "ep_success_buffer",
}
_BUFFER_ROWS = ("observations", "next_observations", "actions", "rewards", "dones", "timeouts")


class _Noise(VectorizedActionNoise):
    def __init__(self, noise: ActionNoise, env: JobEnv) -> None:
        self.noise, self._env = noise, env

    def __call__(self) -> Any:
        return self.noise.draw(self._env.episode_starts)

    def reset(self, indices: Any = None) -> None:
        """SB3 calls this at every `learn`. The env knows when episodes really start."""


class Sb3Trainer:
    def __init__(self, job: Job) -> None:
        self._job, noise = job, ActionNoise.of(job.config.algo, job.env, job.config.seed)
        extra = {"action_noise": _Noise(noise, job.env)} if noise else {}
        self._model = Model(job.config, job.env.spaces, job.threads, job.initial, **extra)
        model, env, self.logged = self._model.sb3, cast(TrainingEnv, job.env), self._model.logged
        if isinstance(job.config.algo, OffPolicy):
            model.env = model._vec_normalize_env = ReplayEnv(env, self._model.is_custom)
        else:
            model.env = SameStepEnv(env, self._model.is_custom)
        self._callbacks = WholeRun(make_callbacks(job.config), env, job.config.train.steps)

    @property
    def is_finished(self) -> bool:
        return self._callbacks.wants_to_stop

    def step(self) -> Mapping[str, float]:
        self._model.follow_schedules(self._job.progress)
        callback = self._callbacks if self._model.is_custom else None
        self._model.sb3.learn(1, callback, log_interval=None, reset_num_timesteps=False)
        return self._model.losses()

    def policies(self) -> Mapping[str, Policy]:
        return {GROUP: self._job.env.policy(self._model.network())}

    def save(self, folder: Path) -> None:
        model = self._model.sb3
        saved = {
            **self._model.get_state(),
            "callbacks": self._callbacks.save(),
            "attributes": {k: getattr(model, x) for k, x in _STATE.items() if hasattr(model, x)},
            "log_ent_coef": getattr(model, "log_ent_coef", None),
            "noise": model.action_noise and model.action_noise.noise.get_state(),
            UNNORMALISED: True,
        }
        write_torch_state(torch, folder / "sb3.pt", saved, model.device)
        if isinstance(self._job.config.algo, OffPolicy):
            buffer = model.replay_buffer
            used = slice(None) if buffer.full else slice(buffer.pos + 1)
            rows = {key: getattr(buffer, key)[used] for key in _BUFFER_ROWS if hasattr(buffer, key)}
            with (folder / "replay.pkl").open("wb") as file:
                pickle.dump((buffer.pos, buffer.full, rows), file, protocol=5)

    def restore(self, folder: Path, fresh_episodes: bool) -> None:
        model = self._model.sb3
        saved = read_torch_state(torch, folder / "sb3.pt", model.device)
        self._model.set_state(saved)
        self._callbacks.restore(saved.get("callbacks", ()))
        for name, value in without_underscores(saved["attributes"]).items():
            setattr(model, _STATE[name], value)
        if states := getattr(model, "_last_lstm_states", None):
            model._last_lstm_states = states._make(
                [x.to(model.device) for x in pair] for pair in states
            )
        model.env.latest = model._last_obs
        if saved["log_ent_coef"] is not None:
            model.log_ent_coef.data.copy_(saved["log_ent_coef"].data)
        if saved["noise"]:
            model.action_noise.noise.set_state(saved["noise"])
        if isinstance(self._job.config.algo, OffPolicy):
            self._restore_replay(folder, UNNORMALISED in saved, fresh_episodes)
        if fresh_episodes:
            model._last_obs = None

    def _restore_replay(self, folder: Path, is_unnormalised: bool, fresh_episodes: bool) -> None:
        model = self._model.sb3
        buffer = model.replay_buffer
        with (folder / "replay.pkl").open("rb") as file:
            buffer.pos, buffer.full, rows = pickle.load(file)
        if not is_unnormalised:
            model._last_original_obs = model._last_obs.copy()
            seen = rows["observations"], rows["next_observations"], model._last_original_obs
            unnormalise(self._job.env, seen, rows["rewards"])
        for key, values in rows.items():
            getattr(buffer, key)[: len(values)] = values
        if fresh_episodes:
            # Mark the lost episodes as cut, or an n-step return would run on into the new ones.
            last = buffer.pos - 1
            buffer.timeouts[last] = np.maximum(buffer.timeouts[last], 1 - buffer.dones[last])

    def close(self) -> None:
        self._callbacks.close()
