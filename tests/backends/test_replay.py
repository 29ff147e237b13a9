"""Replay buffers hold what the env gave, and normalise it when they sample."""

from contextlib import closing

import numpy as np
import pytest
import torch

from orchestrator.config.compose import compose_config
from orchestrator.evaluation.scoring import evaluate
from orchestrator.policy.policy import GROUP
from orchestrator.training.state import TrainingState

TANK = ["env=gym", "env.id=sample_envs:Tank", "algo=sac", "env.wrappers.max_episode_steps=40"]
TANK += ["env.wrappers.normalize_observation=true", "env.wrappers.frame_stack=5"]


def trained(words):
    config = compose_config(words)
    with closing(TrainingState(config, None, fresh_episodes=False)) as learner:
        while learner.env.steps < config.train.steps:
            learner.trainer.step()
        return config, learner


def sampled(learner, size):
    """Observations, next observations and rewards, as the networks get them."""
    if model := getattr(learner.trainer._model, "sb3", None):
        batch = model.replay_buffer.sample(size, model._vec_normalize_env)
        columns = batch.observations, batch.next_observations, batch.rewards[:, 0]
    else:
        batch = learner.trainer._replay.sample(size, learner.env, torch.device("cpu"))
        columns = batch["obs"], batch["new_obs"], batch["rewards"]
    return [column.numpy() for column in columns]


@pytest.mark.parametrize("backend", ["sb3", "rllib"])
def test_every_sample_is_a_step_of_the_env_under_the_latest_statistics(backend):
    words = (
        "env.wrappers.normalize_reward=true",
        "env.wrappers.clip_reward=2",
        "algo.reward_scale=3",
    )
    _, learner = trained([*TANK, *words, f"backend={backend}", "train.steps=900"])
    seen, following, rewards = sampled(learner, 2000)
    of_observations, of_returns = learner.env.statistics
    seen, following = (
        x * of_observations.deviation + of_observations.mean for x in (seen, following)
    )
    np.testing.assert_allclose(seen[:, 2:], following[:, :-2], atol=0.01)
    misses = abs(following[:, -2] - following[:, -1]) / 1000
    assert misses.max() > 2
    np.testing.assert_allclose(rewards, -3 * misses.clip(max=2) / of_returns.deviation, atol=1e-5)


def test_an_n_step_return_sums_rewards_under_the_latest_statistics():
    words = "env=gym", "env.id=sample_envs:Game", "algo=dqn", "backend.options.n_steps=3"
    _, learner = trained([*words, "env.wrappers.normalize_reward=true", "train.steps=900"])
    seen, following, rewards = sampled(learner, 500)
    steps = following[:, 0] - seen[:, 0]
    assert set(steps) == {1, 2, 3}
    wanted = (1 - 0.99**steps) / 0.01 / learner.env.statistics[1].deviation
    np.testing.assert_allclose(rewards, wanted, rtol=1e-4)


@pytest.mark.parametrize("backend", ["sb3", "rllib"])
def test_sac_fills_a_tank_to_its_goal(backend):
    """Doing nothing gets -13. These settings get there in a tenth of the defaults' updates."""
    words = ["algo.hidden_sizes=[32,32]", "algo.learning_rate=[0.01,0.001]", "algo.gamma=0.8"]
    words += ["algo.updates_per_step=0.125", "algo.initial_temperature=0.05", "algo.tau=0.05"]
    config, learner = trained([*TANK, *words, f"backend={backend}", "train.steps=8000"])
    cases = config.env.cases("test", 100)["default"]
    policy = learner.trainer.policies()[GROUP]
    assert evaluate(config.env, policy, cases, "test").means["return"] > -1.5
