"""Envs as users write them, the faulty ones included."""

import os
import threading
from pathlib import Path
from typing import ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Walk(gym.Env):
    """Reach the right end of a line, at a cost of 1 a step. `fault` spoils it from a step on."""

    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 10}

    def __init__(self, fault=None, fault_from=0, continuous=False, limit=20, render_mode=None):
        self.observation_space = spaces.Box(-5, 5, (3,), np.float32)
        self.action_space = spaces.Box(-1, 1, (1,)) if continuous else spaces.Discrete(2)
        self.fault, self.fault_from, self.limit = fault, fault_from, limit
        self.render_mode, self.lifetime = render_mode, 0
        if fault == "unpicklable":
            self.handle = threading.Lock()

    def has(self, fault):
        return self.fault == fault and self.lifetime >= self.fault_from

    def observe(self):
        observation = np.array([self.place, self.np_random.uniform(-1, 1), 0], np.float32)
        for fault, value in (
            ("outside", 7.5),
            ("nan_value", np.nan),
            ("unseeded", os.urandom(1)[0] / 99),
        ):
            if self.has(fault):
                observation[2] = value
        if self.has("dtype"):
            return observation.astype(np.float64)
        return observation[:2] if self.has("shape") else observation

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.steps = self.np_random.uniform(-3, 0), 0
        return self.observe() if self.has("old_reset") else (self.observe(), {})

    def step(self, action):
        self.steps += 1
        self.lifetime += 1
        # Once only: the file remembers it.
        if self.has("crash_once") and not Path("crashed").exists():
            Path("crashed").touch()
            raise ConnectionError("the simulator went away")
        if self.has("crash"):
            raise ConnectionError("the simulator went away")
        move = 2 * action - 1 if isinstance(self.action_space, spaces.Discrete) else action[0]
        self.place = float(np.clip(self.place + move, -5, 5))
        reward = np.nan if self.has("nan_reward") else 1e30 if self.has("huge_reward") else -1.0
        ended = self.place > 3 and not self.has("endless")
        cut = self.steps >= self.limit and not self.has("endless")
        info = {"distance": 0 if ended else 3 - self.place, "note": "text"}
        info["path"] = np.zeros(self.steps)  # of another length in each copy
        if self.has("old_step"):
            return self.observe(), reward, ended, info
        return self.observe(), reward, ended, cut, info

    def render(self):
        picture = np.zeros((48, 60, 3), np.uint8)
        column = int((self.place + 5) * 5)
        picture[:, column : column + 8] = (255, 128, 0)
        return picture


SPACES = {
    "discrete": spaces.Discrete(2, start=3),
    "multi": spaces.MultiDiscrete([2, 3]),
    "tuple": spaces.Tuple((spaces.Discrete(2), spaces.Box(0, 1, (2, 2)))),
    "dict": spaces.Dict(a=spaces.MultiBinary(2), b=spaces.Dict(c=spaces.Box(0, 9, (1,), int))),
    "image": spaces.Box(0, 255, (40, 36, 3), np.uint8),
    "float_image": spaces.Box(0, 1, (1, 36, 36), np.float32),
    "small_image": spaces.Box(0, 255, (12, 12, 3), np.uint8),
    "nested_image": spaces.Dict(a=spaces.Box(0, 255, (40, 36, 1), np.uint8), b=spaces.Discrete(2)),
    "grid": spaces.Box(0, 1, (36, 36), np.uint8),
    "text": spaces.Text(4),
}


class Shown(gym.Env):
    """Shows one of two fixed observations of the chosen space, and pays for naming which."""

    def __init__(self, space, continuous=False):
        self.observation_space = SPACES[space]
        self.action_space = spaces.Box(-1, 1, (2,)) if continuous else spaces.Discrete(2)
        self.observation_space.seed(1)
        self.cues = [self.observation_space.sample()]
        while str(other := self.observation_space.sample()) == str(self.cues[0]):
            pass
        self.cues.append(other)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = int(self.np_random.integers(2))
        return self.cues[self.cue], {}

    def step(self, action):
        named = action if isinstance(self.action_space, spaces.Discrete) else action[0] > 0
        return self.cues[self.cue], float(named == self.cue), True, False, {}


class Bonus(gym.RewardWrapper):
    def __init__(self, env, amount):
        super().__init__(env)
        self.amount = amount

    def reward(self, reward):
        return reward + self.amount


class Length(gym.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.observation_space = spaces.Discrete(5)

    def observation(self, observation):
        return len(observation)


class Keyed(gym.Wrapper):
    def __init__(self, env, key):
        super().__init__(env)
        self.key = key


class Tank(gym.Env):
    """With ordinary blemishes: float64, a scale of thousands, a lopsided action range."""

    observation_space = spaces.Box(0, 5000, (2,), np.float64)
    action_space = spaces.Box(0, 400, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level, self.goal = self.np_random.uniform(2000, 3000, 2)
        return np.array([self.level, self.goal]), {}

    def step(self, action):
        self.level = float(np.clip(self.level + action[0] - 100, 0, 5000))
        reward = -abs(self.level - self.goal) / 1000
        return np.array([self.level, self.goal]), reward, False, False, {}


class Game(gym.Env):
    """Three lives and 30 steps, at `points` a step. It shows the time and a draw from its seed."""

    observation_space, action_space = spaces.Box(0, 30, (2,)), spaces.Discrete(3)
    ale = property(lambda self: self)

    def __init__(self, points=1.0, losses=(10, 20)):
        self.points, self.losses = points, losses

    def lives(self):
        return 0 if self.time >= 30 else 3 - sum(self.time >= loss for loss in self.losses)

    def get_action_meanings(self):
        return ["NOOP", "FIRE", "UP"]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.draw = 0, self.np_random.random()
        return np.array([0, self.draw], np.float32), {}

    def step(self, action):
        assert self.time < 30, "stepped after its end"
        self.time += 1
        return np.array([self.time, self.draw], np.float32), self.points, self.time == 30, False, {}


def wrapped_game():
    from stable_baselines3.common.atari_wrappers import ClipRewardEnv, EpisodicLifeEnv

    return ClipRewardEnv(EpisodicLifeEnv(Game(points=2.0)))


class QuietLives(gym.Wrapper):
    """Truncates at the loss of a life, and goes on from there without a step."""

    is_over = True

    def step(self, action):
        lives = self.unwrapped.lives()
        self.seen, reward, self.is_over, _, info = self.env.step(action)
        return self.seen, reward, self.is_over, self.unwrapped.lives() < lives, info

    def reset(self, **kwargs):
        if self.is_over:
            self.seen, self.is_over = self.env.reset(**kwargs)[0], False
        return self.seen, {}


class EndsAfter(gym.Wrapper):
    """Terminates every so many steps. Its reset is a real one."""

    def __init__(self, env, steps):
        super().__init__(env)
        self.every, self.count = steps, 0

    def step(self, action):
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.count += 1
        return observation, reward, terminated or self.count % self.every == 0, truncated, info


class Priced(Walk):
    def __init__(self, prices):
        super().__init__()
        self.price = prices[0]
