"""Collects rollouts for one agent, as Stable-Baselines3 does, and learns from them."""

from collections.abc import Mapping
from pathlib import Path
from typing import cast

import numpy as np

from orchestrator import GROUP, PPO, Experience, Job, Policy
from orchestrator.toolkit.envs import Array
from orchestrator_numba.agent import Agent, read_saved
from orchestrator_numba.compiling import entry_point
from orchestrator_numba.products import Floats


class RolloutTrainer:
    def __init__(self, job: Job) -> None:
        self._job, self._algo = job, cast(PPO, job.config.algo)
        self._agent = Agent(job.config, job.env.spaces, job.initial)
        self._latest: Array | None = None

    def step(self) -> Mapping[str, float]:
        progress, experience = self._job.progress, self.collect()
        size = min(self._algo.minibatch_size, len(experience.values))
        return self._agent.update(experience, progress, size)

    def collect(self) -> Experience:
        env, agent, algo = self._job.env, self._agent, self._algo
        latest = env.reset()[0] if self._latest is None else self._latest
        steps, copies = algo.rollout_steps, env.num_envs
        seen = np.empty((steps + 1, *latest.shape), np.float32)
        rewards, goes_on = (
            np.empty((steps, copies), np.float32),
            np.ones((steps, copies), np.float32),
        )
        drawn = agent.noise(steps, copies)
        for step in range(steps):
            seen[step] = latest
            latest, rewards[step], ended, cut, _ = env.step(agent.draw(seen[step], drawn[step]))
            if np.count_nonzero(done := ended | cut):
                goes_on[step, done] = 0
                # At a time limit, bootstrap: add the value of the next state to the reward.
                if (rows := cut & ~ended).any():
                    rewards[step, rows] += algo.gamma * agent.values(latest[rows])
                latest, _ = env.reset(options={"reset_mask": done})
        self._latest = seen[steps] = latest
        observations = seen.reshape(-1, seen.shape[2])
        values, advantages = agent.values(observations).reshape(-1, copies), np.empty_like(rewards)
        _estimate(rewards, values, goes_on, float(algo.gamma), float(algo.gae_lambda), advantages)
        acted, drawn = observations[:-copies], drawn.reshape(steps * copies, -1)
        return Experience(
            acted, acted, drawn[:, :-1], drawn[:, -1], values[:-1].ravel(), advantages.ravel()
        )

    def policies(self) -> Mapping[str, Policy]:
        return {GROUP: self._job.env.policy(self._agent.network())}

    def save(self, folder: Path) -> None:
        self._agent.save(folder, **({} if self._latest is None else {"latest": self._latest}))

    def restore(self, folder: Path, fresh_episodes: bool) -> None:
        self._agent.restore(folder)
        self._latest = None if fresh_episodes else read_saved(folder).get("latest")

    def close(self) -> None:
        """It holds nothing but memory."""


@entry_point
def _estimate(
    rewards: Floats, values: Floats, goes_on: Floats, gamma: float, decay: float, advantages: Floats
) -> None:
    """Generalised advantage estimates (Schulman et al., 2016), as `[step, copy]`."""
    for copy in range(rewards.shape[1]):
        carried = 0.0
        for step in range(len(rewards) - 1, -1, -1):
            ahead = goes_on[step, copy] * (values[step + 1, copy] + decay * carried)
            carried = rewards[step, copy] + gamma * ahead - values[step, copy]
            advantages[step, copy] = carried
