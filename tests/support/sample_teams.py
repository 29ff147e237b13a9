"""Small PettingZoo envs with known best policies."""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

UNIT = spaces.Box(-1, 1, (1,), np.float32)
CHOICE = spaces.Discrete(2)


class Market(ParallelEnv):
    """Each agent is shown a sign and earns 1 for echoing it: a clerk by choice, a guest by amount.

    Clerks stay for all 12 steps. Guest n comes at step 2n + 1 and leaves three steps later.
    Everyone is also paid a `tip` of either sign, which only the state foretells.
    """

    metadata = {"name": "market"}  # noqa: RUF012
    state_space = UNIT

    def __init__(self, guests=5, tip=0.0):
        self.possible_agents = ["clerk_0", "clerk_1", *(f"guest_{n}" for n in range(guests))]
        self._tip, self._rng = tip, np.random.default_rng()

    def observation_space(self, agent):
        return UNIT

    def action_space(self, agent):
        return CHOICE if agent.startswith("clerk") else UNIT

    def state(self):
        return self._luck

    def _show(self, agents):
        self._luck, *signs = self._rng.choice(np.float32([-1, 1]), (len(agents) + 1, 1))
        self._signs = dict(zip(agents, signs, strict=True))
        return self._signs

    def reset(self, seed=None, options=None):
        self._rng = self._rng if seed is None else np.random.default_rng(seed)
        self._step, self.agents = 0, self.possible_agents[:2]
        return self._show(self.agents), {agent: {} for agent in self.agents}

    def step(self, actions):
        assert set(actions) == set(self.agents)
        self._step += 1
        guests = self.possible_agents[2:]
        seen = self.agents + [g for n, g in enumerate(guests) if self._step == 2 * n + 1]
        rewards = dict.fromkeys(seen, 0.0)
        for agent, action in actions.items():
            assert self.action_space(agent).contains(action)
            is_up = action == 1 if agent.startswith("clerk") else action[0] > 0
            is_echo = is_up == (self._signs[agent][0] > 0)
            rewards[agent] = float(is_echo + self._tip * self._luck[0])
        left = {g for n, g in enumerate(guests) if self._step == 2 * n + 4}
        ended = {agent: agent in left for agent in seen}
        cut = {agent: self._step == 12 and not ended[agent] for agent in seen}
        self.agents = [agent for agent in seen if not (ended[agent] or cut[agent])]
        return (
            self._show(seen),
            rewards,
            ended,
            cut,
            {agent: {"crowd": len(seen)} for agent in seen},
        )


class Exits(ParallelEnv):
    """Everyone earns 1 a step. After one, `done` has ended and `cut` was cut short."""

    metadata = {"name": "exits"}  # noqa: RUF012
    possible_agents = ("done", "cut", "stays")

    def observation_space(self, agent):
        return UNIT

    def action_space(self, agent):
        return CHOICE

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        return dict.fromkeys(self.agents, np.ones(1, np.float32)), {}

    def step(self, actions):
        self.agents = ["stays"]
        ended, cut = ({agent: agent == who for agent in actions} for who in ("done", "cut"))
        seen = {"stays": np.ones(1, np.float32)}  # like many envs, none for those who leave
        return seen, dict.fromkeys(actions, 1.0), ended, cut, {}


class Misshapen(Exits):
    def observation_space(self, agent):
        return spaces.Box(-1, 1, (2,), np.float32)


class Faulty(Market):
    def __init__(self, fault):
        super().__init__()
        self._fault = fault

    def reset(self, seed=None, options=None):
        return super().reset(None if self._fault == "unseeded" else seed)

    def step(self, actions):
        seen, rewards, *rest = super().step(actions)
        if self._fault == "nan_reward" and "guest_0" in actions:
            rewards["guest_0"] = np.nan
        return seen, rewards, *rest
