"""Betting on a biased coin, as in the experiment of Haghani and Dewey (2016)."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class CoinFlip(gym.Env):
    """Observation: wealth, and rounds left. Action: the tenths of it to bet. Reward: the gain.

    It ends at ruin or at the cap, and is cut after the last round. The rounds are drawn for each
    episode, from a few to hundreds.
    """

    CAP, MOST_ROUNDS = 250.0, 300

    def __init__(self):
        wealth = spaces.Box(0, self.CAP, (1,), np.float32)
        self.observation_space = spaces.Tuple([wealth, spaces.Discrete(self.MOST_ROUNDS + 1)])
        self.action_space = spaces.Discrete(11)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.wealth, self.rounds = 25.0, int(self.MOST_ROUNDS ** self.np_random.random())
        return self.observe(), {}

    def step(self, action):
        before, sign = self.wealth, 1 if self.np_random.random() < 0.6 else -1
        self.wealth = min(self.CAP, before * (1 + sign * int(action) / 10))
        self.rounds -= 1
        ended = not 0.01 < self.wealth < self.CAP
        return self.observe(), self.wealth - before, ended, self.rounds == 0, {}

    def observe(self):
        return np.array([self.wealth], np.float32), self.rounds


class NamedCoinFlip(gym.ObservationWrapper):
    """The same, with the Tuple inside a Dict."""

    def __init__(self):
        super().__init__(CoinFlip())
        parts = {"game": self.env.observation_space, "ahead": spaces.Discrete(2)}
        self.observation_space = spaces.Dict(parts)

    def observation(self, observation):
        return {"game": observation, "ahead": int(observation[0][0] > 25)}


def timid(observation, rng):
    return rng.integers(2)


def martingale(observation, state):
    """Bets more after each loss."""
    wealth = observation[0][0]
    last_wealth, bet = state or (0, 0)
    bet = min(bet + 1, 10) if wealth < last_wealth else 1
    return bet, (wealth, bet)


class Martingale:
    state = None

    def __call__(self, observation):
        bet, self.state = martingale(observation, self.state)
        return bet
