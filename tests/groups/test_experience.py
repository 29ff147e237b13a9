import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from orchestrator import Agents, Group
from orchestrator.config.compose import compose_config
from orchestrator.training.groups.experience import Collector

GAMMA, DECAY, SHAPE = 0.9, 0.7, (2, 3)
GROUP = Group(SHAPE[1], spaces.Box(-9, 9, (1,)), spaces.Discrete(2), spaces.Box(-9, 9, (1,)))


class Reader:
    """A trainer whose value is the sum of the newest frame and the state."""

    def act(self, observations, critic_inputs):
        return np.zeros(len(observations), int), observations[:, 0], critic_inputs[:, 1:].sum(1)


def draw(rng, present):
    """What lies in a slot that was and is empty must never be read."""
    observations, state = rng.normal(size=(2, *SHAPE, 1)).astype(np.float32)
    return Agents(present, observations, rng.normal(size=SHAPE), rng.random(SHAPE) < 0.5, state)


def value(agents, slot):
    return agents.observations[slot][0] + agents.state[slot][0]


@given(st.integers(0, 10**6), st.integers(1, 12))
def test_advantages_and_frames_follow_each_agents_own_life(seed, steps):
    rng, trainer = np.random.default_rng(seed), Reader()
    config = compose_config(["env=gym", "env.id=x", "env.num_envs=2", "env.wrappers.frame_stack=2"])
    collector, agents = (
        Collector(config, GROUP, centralized=True),
        draw(rng, rng.random(SHAPE) < 0.6),
    )
    collector.begin(agents, np.ones(2, bool))
    rows, lives, finished = [], {}, []
    for _ in range(steps):
        collector.act(trainer)
        following, ended = draw(rng, rng.random(SHAPE) < 0.7), rng.random(2) < 0.2
        following.observations[~agents.present & ~following.present] = np.nan
        collector.follow(trainer, following, ended)
        for slot in zip(*np.nonzero(agents.present), strict=True):
            life, now = lives.setdefault(slot, []), agents.observations[slot][0]
            goes_on = following.present[slot] or following.truncated[slot]
            surprise = following.rewards[slot] + GAMMA * goes_on * value(following, slot)
            rows.append({"frames": [life[-1]["frames"][1] if life else now, now]})
            rows[-1]["surprise"] = surprise - value(agents, slot)
            life.append(rows[-1])
            if ended[slot[0]] or not following.present[slot]:
                finished.append(lives.pop(slot))
        agents = following
        if ended.any():
            fresh = draw(rng, rng.random(SHAPE) < 0.6)
            for key in vars(fresh).keys() - {"masks"}:
                getattr(fresh, key)[~ended] = getattr(following, key)[~ended]
            collector.begin(agents := fresh, ended)
    for life in [*finished, *lives.values()]:
        for number, row in enumerate(life):
            later = enumerate(life[number:])
            row["advantage"] = sum((GAMMA * DECAY) ** k * x["surprise"] for k, x in later)
    experience = collector.experience(trainer, GAMMA, DECAY)
    if len(rows) < 2:
        assert experience is None
        return
    assert experience.advantages == pytest.approx([row["advantage"] for row in rows], abs=1e-4)
    assert experience.observations.tolist() == [row["frames"] for row in rows]
