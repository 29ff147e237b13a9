"""Tasks whose `make_env` gives a vector env, the faulty ones included."""

from dataclasses import dataclass

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from orchestrator import Task


@dataclass
class CartPoles(Task):
    """Without a mode, one plain env."""

    mode: str | None = None
    autoreset: str | None = None

    def make_env(self, copies):
        if self.mode is None:
            return gym.make("CartPole-v1")
        settings = {"autoreset_mode": AutoresetMode(self.autoreset)} if self.autoreset else {}
        return gym.make_vec("CartPole-v1", copies, self.mode, settings)


class Counters(VectorEnv):
    """Each copy adds up its actions for five steps."""

    def __init__(self, copies, habits, declares):
        self.num_envs, self.habits = copies + ("miscounts" in habits), habits
        self.metadata = {"autoreset_mode": AutoresetMode(declares)} if declares else {}
        self.single_observation_space = gym.spaces.Box(0, 99, (1,))
        self.single_action_space = gym.spaces.Discrete(3, start=1)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.sums, self.ages = np.zeros((2, self.num_envs))
        self.length = 2000 if "long" in habits else 5

    def observe(self):
        noise = self.np_random.random(self.num_envs) * ("noisy" in self.habits)
        shown = (self.sums % 90 + noise) * ("blind" not in self.habits)
        return shown[:, None].astype(np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=None if "unseeded" in self.habits else seed)
        mask = None if "ignores_mask" in self.habits else (options or {}).get("reset_mask")
        self.sums[mask] = self.ages[mask] = 0
        return self.observe(), {}

    def step(self, actions):
        restarting = self.ages == self.length
        self.sums, self.ages = (self.sums + actions) * ~restarting, (self.ages + 1) * ~restarting
        ended = self.ages == self.length
        rewards = ended if "sparse" in self.habits else ~restarting | ("stray" in self.habits)
        if "same_step" in self.habits:
            self.sums[ended] = self.ages[ended] = 0
        return self.observe(), rewards.astype(float), ended, np.zeros_like(ended), {}


@dataclass
class Counting(Task):
    habits: str = ""
    declares: str | None = None

    def make_env(self, copies):
        return Counters(copies, self.habits.split(), self.declares)
