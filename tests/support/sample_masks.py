"""Envs that allow only some actions, and raise at any other."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

UNIT = spaces.Box(0, 1, (1,), np.float32)


def draw(rng, count):
    return np.isin(np.arange(count), rng.permutation(count)[:2]).astype(np.int8)


class Locks(gym.Env):
    """Two of the choices are allowed at each step, and the higher one pays more."""

    def __init__(self, source="info", counts=(5,), empty_at=None, strict=True, image=False):
        self.source, self.counts, self.empty_at, self.strict = source, counts, empty_at, strict
        self.action_space = spaces.MultiDiscrete(counts) if counts[1:] else spaces.Discrete(*counts)
        self.observation_space = self.own = spaces.Box(0, 255, (36, 36, 1), "u1") if image else UNIT
        if source == "observation":
            mask = spaces.MultiBinary(sum(counts))
            self.observation_space = spaces.Dict(observation=self.own, action_mask=mask)
        if source == "method":
            self.action_masks = self.allowed

    def allowed(self):
        return np.concatenate(self.masks) * (self.steps != self.empty_at)

    def show(self):
        self.masks = [draw(self.np_random, count) for count in self.counts]
        seen = self.np_random.uniform(0, self.own.high).astype(self.own.dtype)
        if self.source == "observation":
            return {"observation": seen, "action_mask": self.allowed()}, {}
        return seen, {"action_mask": self.allowed()} if self.source == "info" else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.show()

    def step(self, action):
        chosen = np.atleast_1d(action)
        assert not self.strict or all(x[n] for x, n in zip(self.masks, chosen, strict=True))
        self.steps += 1
        seen, info = self.show()
        return seen, float(chosen.sum()), False, self.steps == 7, info


class Crew(ParallelEnv):
    """Two agents, each with locks of its own."""

    metadata = {"name": "crew"}  # noqa: RUF012
    possible_agents = ("hand_0", "hand_1")

    def __init__(self, **settings):
        self.envs = {agent: Locks(**settings) for agent in self.possible_agents}

    def observation_space(self, agent):
        return self.envs[agent].observation_space

    def action_space(self, agent):
        return self.envs[agent].action_space

    def by_agent(self, results):
        return tuple(dict(zip(self.envs, x, strict=True)) for x in zip(*results, strict=True))

    def reset(self, seed=None, options=None):
        self.agents = list(self.envs)
        seeds = [None, None] if seed is None else [2 * seed, 2 * seed + 1]
        return self.by_agent(
            x.reset(seed=n) for x, n in zip(self.envs.values(), seeds, strict=True)
        )

    def step(self, actions):
        results = self.by_agent(env.step(actions[agent]) for agent, env in self.envs.items())
        self.agents = [agent for agent in self.agents if not results[3][agent]]
        return results
