"""The env that every backend trains on. All that could differ between libraries is settled here."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from orchestrator.envs.batch import (
    SAME_STEP,
    BatchStep,
    BoundsGuard,
    Copies,
    info_row,
    shows_same_step,
)
from orchestrator.envs.masks import MaskReader, usable_masks
from orchestrator.envs.rewards import RewardShaper
from orchestrator.envs.scorekeeping import games_going_on, raw_rewards
from orchestrator.envs.snapshots import restore_episodes, save_episodes
from orchestrator.envs.spaces import action_layout, training_preprocessing, training_spaces
from orchestrator.envs.workers import make_batch
from orchestrator.policy.layout import ActionDecoder, Array, Layout, with_gains_of, with_masks
from orchestrator.policy.network import Network
from orchestrator.policy.policy import Policy
from orchestrator.policy.preprocessing import Moments, Statistics
from orchestrator.roles.backend import Config
from orchestrator.roles.task import FIRST_SEED, MAX_ENVS
from orchestrator.support.errors import RunError
from orchestrator.support.pickling import dumps, loads, without_underscores
from orchestrator.support.resumable import Resumable


@dataclass
class Report:
    """What an env has seen since its last report."""

    steps: int = 0
    totals: dict[str, Array] = field(default_factory=dict)
    """Sum and count by metric."""
    observations: Moments = field(default_factory=lambda: Moments.empty(()))
    returns: Moments = field(default_factory=lambda: Moments.empty(()))
    fault: str | None = None
    """The first observation outside its space. It is passed on, as a worker's log is not seen."""

    def add(self, metric: str, values: Array) -> None:
        self.totals[metric] = np.add(self.totals.get(metric, 0.0), [values.sum(), values.size])

    def add_info(self, keys: Sequence[str], info: dict[str, Any], stepped: Array) -> None:
        for key in keys:
            if key in info:
                given = stepped & info.get(f"_{key}", True)
                self.add(f"info/{key}", np.asarray(info[key][given], float))


def training_seed(seed: int, stream: int, steps: int) -> int:
    """A seed that stays below the held-out cases' seeds, even with a copy's index added."""
    entropy = np.random.SeedSequence([seed, stream, steps])
    return int(entropy.generate_state(1)[0]) % (FIRST_SEED["validation"] - MAX_ENVS)


class TrainingEnv(Resumable, VectorEnv[Any, Any, Any]):
    """The `JobEnv`. It preprocesses a batch, and counts its steps and its raw returns.

    A backend that samples in other processes builds one there with a `stream` number of its own.
    After each rollout it hands their `report()` to `absorb` on the job's env, and that env's
    `statistics` back to them.
    """

    saved: ClassVar = {
        "steps": "steps",
        "stream": "_stream",
        "seeded": "_seeded",
        "guard": "_guard",
        "preprocessing": "_preprocessing",
        "rewards": "_rewards",
        "episode_starts": "episode_starts",
        "report": "_report",
        "frames": "_frames",
        "done": "_done",
        "returns": "_returns",
        "lengths": "_lengths",
    }

    def __init__(self, config: Config, copies: int | None = None, stream: int = 0) -> None:
        task = config.env
        self.num_envs = copies or task.num_envs
        self._config, self._stream, self._seeded = config, stream, False
        self._make_env()
        self._guard = BoundsGuard(task, self._env.single_observation_space)
        self._preprocessing = training_preprocessing(task, self._env.single_observation_space)
        self._rewards = RewardShaper(task.wrappers, config.algo, self.num_envs)
        self._action_layout = action_layout(self._env.single_action_space, task.action_mask)
        self._decode = ActionDecoder(self._action_layout)
        self.spaces = training_spaces(
            task, self._env.single_observation_space, self._env.single_action_space
        )
        size = self.spaces.mask_size
        self._masks = MaskReader(self.num_envs, size) if size else None
        self._info: dict[str, Any] = {}
        self._ended_games: tuple[Array, ...] = ()
        self.single_observation_space = self.spaces.observation
        self.single_action_space = self.spaces.action
        self.observation_space = batch_space(self.spaces.observation, self.num_envs)
        self.action_space = batch_space(self.spaces.action, self.num_envs)
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.steps = 0
        self.episode_starts = np.ones(self.num_envs, bool)
        self._report, self._defers = Report(), False
        self._frames: Array | None = None
        self._done = np.zeros(self.num_envs, bool)
        self._returns, self._lengths = np.zeros(self.num_envs), np.zeros(self.num_envs, int)

    def _make_env(self) -> None:
        self._env = make_batch(self._config.env, self.num_envs)

    def defer_normalising(self) -> None:
        self._defers = True

    def normalise_observations(self, observations: Array) -> Array:
        size, preprocessing = self.spaces.mask_size, self._preprocessing
        if not size or preprocessing.moments is None:
            return preprocessing.normalise(observations)
        frames = observations[:, :-size].reshape(-1, *preprocessing.shape)
        return with_masks(preprocessing.normalise(frames), observations[:, -size:])

    def normalise_rewards(self, rewards: Array) -> Array:
        return self._rewards.normalise(rewards)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        mask = (options or {}).get("reset_mask")
        if mask is None or self._frames is None:
            mask, self._frames = np.ones(self.num_envs, bool), None
            seed = training_seed(self._config.seed, self._stream, self.steps)
            observations, info = self._env.reset(seed=None if self._seeded else seed)
            self._seeded = True
        else:
            observations, info = self._env.reset(options={"reset_mask": mask})
        frames = self._preprocessing.stack(self._guard(observations), None, None)
        if self._frames is not None:
            frames[~mask] = self._frames[~mask]
        self._returns += raw_rewards(np.zeros(self.num_envs), info)
        restarted = mask & ~games_going_on(info)
        self._end_games(restarted & self._done)
        self._done = self._done & ~mask
        self.episode_starts = self.episode_starts | mask
        self._returns[restarted] = self._lengths[restarted] = self._rewards.returns[mask] = 0
        masks = self._read_masks(observations, info, mask)
        return with_masks(self._observe(frames, frames[mask]), masks), {}

    def step(self, actions: Array) -> BatchStep:
        observations, rewards, terminated, truncated, info = self._env.step(self._decode(actions))
        if np.count_nonzero(np.isfinite(rewards)) < len(rewards):
            bad = rewards[~np.isfinite(rewards)][0]
            raise RunError(f"The env gave a reward of {'NaN' if np.isnan(bad) else bad}.")
        starts = self.episode_starts = self._done
        self._done = terminated | truncated
        if shows_same_step(self._env, starts, rewards, self._done):
            raise RunError(SAME_STEP)
        self._info, self._ended_games = info, ()
        self._count(raw_rewards(rewards, info), ~starts, info)
        if self._rewards.moments is not None:
            self._merge_returns(self._rewards.observe(rewards, starts))
        frames = self._preprocessing.stack(self._guard(observations), self._frames, starts)
        rewards = self._rewards.unnormalised(rewards) if self._defers else self._rewards(rewards)
        seen = with_masks(self._observe(frames, frames), self._read_masks(observations, info, None))
        return seen, rewards, terminated, truncated, {}

    def _read_masks(self, observations: Any, info: Any, rows: Array | None) -> Array | None:
        if self._masks is None:
            return None
        masks = self._masks.read(self._env, observations, info, rows)
        return usable_masks(masks, self._action_layout["counts"], ~self._done, self._lengths)

    def infos(self) -> list[dict[str, Any]]:
        """Each copy's info of the last step. At a game's end it has a Monitor's `episode`."""
        rows = [info_row(self._info, index) for index in range(self.num_envs)]
        for index, total, length in zip(*self._ended_games, strict=True):
            rows[index]["episode"] = {"r": float(total), "l": int(length)}
        return rows

    def env_actions(self, actions: Array) -> Array:
        """A backend's actions in the env's own units."""
        return self._decode(actions)

    def plain_envs(self) -> list[Any]:
        """The copies, for the user's code that reaches into them."""
        if not isinstance(self._env, Copies):
            raise RunError(
                "The env's copies cannot be reached one by one, since they are in env.workers or "
                "in a native batch. Read their infos instead."
            )
        return self._env.plain_envs()

    def _observe(self, frames: Array, new: Array) -> Array:
        self._frames = frames
        if self._preprocessing.moments is None:
            return frames.copy()
        if len(new):
            self._merge_observations(Moments.of(new))
        return frames.copy() if self._defers else self._preprocessing.normalise(frames)

    def _count(self, rewards: Array, stepped: Array, info: dict[str, Any]) -> None:
        steps = int(np.count_nonzero(stepped))
        self.steps += steps
        self._report.steps += steps
        self._returns += rewards
        self._lengths += stepped
        # A wrapper may end an episode while the game goes on, and only the reset shows that.
        if np.count_nonzero(ended := self._done | ~stepped):
            self._end_games(ended & ~games_going_on(info))
        self._report.add_info(self._config.env.log_info, info, stepped)

    def _end_games(self, ended: Array) -> None:
        if (uncounted := ended & (self._lengths > 0)).any():
            returns, lengths = self._returns[uncounted], self._lengths[uncounted]
            self._report.add("return", returns)
            self._report.add("episode_length", lengths)
            self._ended_games = uncounted.nonzero()[0], returns, lengths
        self._returns[ended] = self._lengths[ended] = 0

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
            self._report.totals[name] = self._report.totals.get(name, 0) + total
        self._merge_observations(report.observations)
        self._merge_returns(report.returns)

    @property
    def statistics(self) -> Statistics:
        return self._preprocessing.moments, self._rewards.moments

    @statistics.setter
    def statistics(self, statistics: Statistics) -> None:
        self._preprocessing.moments, self._rewards.moments = statistics

    @property
    def layout(self) -> Layout:
        """How observations are encoded. A resumed run keeps the one that it began with."""
        return self._preprocessing.layout

    @layout.setter
    def layout(self, layout: Layout) -> None:
        self._preprocessing.layout = layout

    def take_over(self, policy: Policy) -> None:
        """Preprocess as the policy does whose weights the run starts from."""
        self.layout = with_gains_of(policy.preprocessing.layout, self.layout)
        self._preprocessing.moments = policy.preprocessing.moments
        if self._rewards.moments and policy.reward_moments:
            self._rewards.moments = policy.reward_moments

    def policy(self, network: Network) -> Policy:
        preprocessing = copy.copy(self._preprocessing)
        return Policy(preprocessing, network, self._action_layout, self._rewards.moments)

    def snapshot(self) -> bytes:
        """The state for `restore`, with the running episodes if the env can be pickled."""
        return dumps((self.get_state(), save_episodes(self._env)))

    def restore(self, snapshot: bytes, fresh_episodes: bool = False) -> bool:
        """Returns whether the running episodes came back."""
        own, episodes = loads(snapshot)
        self.set_state(without_underscores(own))
        if fresh_episodes:
            self._guard.first_fault = None  # An edit of the env may have moved its bounds.
        elif (env := restore_episodes(self._env, episodes, self._make_env)) is not None:
            self._env = env
            return True
        self._seeded, self._frames, self._done = False, None, np.zeros(self.num_envs, bool)
        return False

    def close_extras(self, **kwargs: Any) -> None:
        self._env.close()
