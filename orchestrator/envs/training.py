"""The env that every backend trains on. All that could differ between libraries is settled here."""

import copy
import logging
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import cloudpickle
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from orchestrator.config.schema import Config
from orchestrator.envs.batch import BatchStep, BoundsGuard, make_batch
from orchestrator.envs.rewards import RewardShaper
from orchestrator.envs.spaces import action_layout, backend_spaces, observation_layout
from orchestrator.envs.wrappers import raw_rewards
from orchestrator.errors import RunError
from orchestrator.policy.layout import ActionDecoder, Array
from orchestrator.policy.network import Network
from orchestrator.policy.policy import Policy
from orchestrator.policy.preprocessing import Moments, Preprocessing
from orchestrator.task import FIRST_SEED, MAX_ENVS

log = logging.getLogger(__name__)
Statistics = tuple[Moments | None, Moments | None]
"""Of observations and of returns, where they are normalised."""


def _no_totals() -> defaultdict[str, Array]:
    return defaultdict(lambda: np.zeros(2))


@dataclass
class Report:
    """What an env has seen since its last report."""

    steps: int = 0
    totals: defaultdict[str, Array] = field(default_factory=_no_totals)
    """Sum and count by metric."""
    observations: Moments = field(default_factory=lambda: Moments.empty(()))
    returns: Moments = field(default_factory=lambda: Moments.empty(()))
    fault: str | None = None
    """The first observation outside its space. In a worker nobody hears the warning."""


class TrainingEnv(VectorEnv[Any, Any, Any]):
    """A batch in the form of `Spaces`, which counts its steps and its raw returns.

    It resets on the step after an episode's end, unless `reset_mask` did so before. It keeps to its
    own seed, and its info is empty.

    A backend that samples in other processes builds one there with a `stream` number of its own.
    After each rollout it hands their `report()` to `absorb` on the job's env, and that env's
    `statistics` back to them.
    """

    def __init__(self, config: Config, copies: int | None = None, stream: int = 0) -> None:
        task = config.env
        self.num_envs = copies or task.num_envs
        self._config, self._stream, self._seeded = config, stream, False
        self._env = make_batch(task, self.num_envs)
        self._guard = BoundsGuard(task, self._env.single_observation_space)
        layout = observation_layout(
            self._env.single_observation_space, task.out_of_bounds == "clip"
        )
        self._preprocessing = Preprocessing(layout, task.wrappers.frame_stack)
        if task.wrappers.normalize_observation:
            self._preprocessing.moments = Moments.empty(self._preprocessing.shape)
        self._rewards = RewardShaper(task.wrappers, config.algo, self.num_envs)
        self._action_layout = action_layout(self._env.single_action_space)
        self._decode = ActionDecoder(self._action_layout)
        self.spaces = backend_spaces(self._preprocessing, self._action_layout)
        self.single_observation_space = self.spaces.observation
        self.single_action_space = self.spaces.action
        self.observation_space = batch_space(self.spaces.observation, self.num_envs)
        self.action_space = batch_space(self.spaces.action, self.num_envs)
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.steps = 0
        """Environment steps of the whole run. A step that only resets a copy does not count."""
        self.episode_starts = np.ones(self.num_envs, bool)
        """The copies whose latest observation begins an episode."""
        self._report = Report()
        self._frames: Array | None = None
        self._done = np.zeros(self.num_envs, bool)
        self._returns, self._lengths = np.zeros(self.num_envs), np.zeros(self.num_envs, int)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        mask = (options or {}).get("reset_mask")
        if mask is None or self._frames is None:
            mask, self._frames = np.ones(self.num_envs, bool), None
            observations, _ = self._env.reset(seed=None if self._seeded else self._next_seed())
            self._seeded = True
        else:
            observations, _ = self._env.reset(options={"reset_mask": mask})
        frames = self._preprocessing.stack(self._guard(observations), None, None)
        if self._frames is not None:
            frames[~mask] = self._frames[~mask]
        self._done = self._done & ~mask
        self.episode_starts = self.episode_starts | mask
        self._returns[mask] = self._lengths[mask] = self._rewards.returns[mask] = 0
        return self._observe(frames, frames[mask]), {}

    def _next_seed(self) -> int:
        entropy = np.random.SeedSequence([self._config.seed, self._stream, self.steps])
        return int(entropy.generate_state(1)[0]) % (FIRST_SEED["validation"] - MAX_ENVS)

    def step(self, actions: Array) -> BatchStep:
        observations, rewards, terminated, truncated, info = self._env.step(self._decode(actions))
        if not np.isfinite(rewards).all():
            bad = rewards[~np.isfinite(rewards)][0]
            raise RunError(f"The env gave a reward of {'NaN' if np.isnan(bad) else bad}.")
        starts = self.episode_starts = self._done
        self._done = terminated | truncated
        self._count(raw_rewards(rewards, info), ~starts, info)
        if self._rewards.moments is not None:
            self._merge_returns(self._rewards.observe(rewards, starts))
        frames = self._preprocessing.stack(self._guard(observations), self._frames, starts)
        return self._observe(frames, frames), self._rewards(rewards), terminated, truncated, {}

    def _observe(self, frames: Array, new: Array) -> Array:
        self._frames = frames
        if self._preprocessing.moments is None:
            return frames.copy()
        if len(new):
            self._merge_observations(Moments.of(new))
        return self._preprocessing.normalise(frames)

    def _count(self, rewards: Array, stepped: Array, info: dict[str, Any]) -> None:
        steps = int(np.count_nonzero(stepped))
        self.steps += steps
        self._report.steps += steps
        self._returns += rewards
        self._lengths += stepped
        totals, done = self._report.totals, self._done
        if episodes := np.count_nonzero(done):
            totals["return"] += self._returns[done].sum(), episodes
            totals["episode_length"] += self._lengths[done].sum(), episodes
            self._returns[done] = self._lengths[done] = 0
        for key in self._config.env.log_info:
            if key in info:
                values = np.asarray(info[key][stepped & info.get(f"_{key}", True)], float)
                totals[f"info/{key}"] += values.sum(), values.size

    def _merge_observations(self, moments: Moments) -> None:
        if self._preprocessing.moments is not None:
            self._preprocessing.moments = self._preprocessing.moments.merged(moments)
            self._report.observations = self._report.observations.merged(moments)

    def _merge_returns(self, moments: Moments) -> None:
        if self._rewards.moments is not None:
            self._rewards.moments = self._rewards.moments.merged(moments)
            self._report.returns = self._report.returns.merged(moments)

    def report(self) -> Report:
        report, self._report = self._report, Report()
        report.fault = self._guard.first_fault
        return report

    def absorb(self, report: Report) -> None:
        if report.fault:
            self._guard.warn(report.fault)
        self.steps += report.steps
        self._report.steps += report.steps
        for name, total in report.totals.items():
            self._report.totals[name] += total
        self._merge_observations(report.observations)
        self._merge_returns(report.returns)

    @property
    def statistics(self) -> Statistics:
        return self._preprocessing.moments, self._rewards.moments

    @statistics.setter
    def statistics(self, statistics: Statistics) -> None:
        self._preprocessing.moments, self._rewards.moments = statistics

    def policy(self, network: Network) -> Policy:
        """The network with this env's preprocessing, frozen as it is now."""
        preprocessing = copy.copy(self._preprocessing)
        return Policy(preprocessing, network, self._action_layout, self._rewards.moments)

    def snapshot(self) -> bytes:
        """The state for `restore`, with the running episodes if the env can be pickled."""
        try:
            episodes: bytes | str = cloudpickle.dumps(self._env)
        except Exception as error:
            episodes = str(error).strip().rpartition("\n")[2] or type(error).__name__
        own = {key: value for key, value in vars(self).items() if key not in ("_env", "_config")}
        return bytes(cloudpickle.dumps((own, episodes)))

    def restore(self, snapshot: bytes, fresh_episodes: bool = False) -> bool:
        """Returns whether the running episodes came back."""
        own, episodes = cloudpickle.loads(snapshot)
        vars(self).update(own)
        if not fresh_episodes:
            try:
                if isinstance(episodes, str):
                    raise TypeError(episodes)
                restored = cloudpickle.loads(episodes)
            except Exception as error:
                log.warning(
                    "The env cannot save its state (%s). Training goes on from fresh episodes, so "
                    "it will differ from a run that was never interrupted.",
                    error,
                )
            else:
                self._env.close()
                self._env = restored
                return True
        self._seeded, self._frames = False, None
        return False

    def close_extras(self, **kwargs: Any) -> None:
        self._env.close()
