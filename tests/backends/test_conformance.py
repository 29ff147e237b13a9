from dataclasses import replace

import pytest

from orchestrator.envs.training import TrainingEnv
from orchestrator.policy.torch_bridge import TorchBridge
from orchestrator.testing import CHECKS, Subject, subjects
from orchestrator.testing.conformance import (
    bootstraps_at_a_time_limit_only,
    replays_under_the_latest_statistics,
    resumes_exactly,
)


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("subject", subjects(), ids=str)
def test_conforms(subject, check):
    check(subject)


@pytest.mark.parametrize(
    ("subject", "override"),
    [
        (Subject("sb3", "sac", "Box"), "algo.action_noise=ou"),
        (Subject("rllib", "sac", "Box"), "algo.action_noise=ou"),
        (Subject("rllib", "ppo", "Discrete"), "algo.kl_penalty_target=0.001"),
        (Subject("rllib", "ppo", "Box"), "algo.entropy_coefficient=[0.1,0]"),
        (Subject("sb3", "ppo", "Discrete"), "env.workers=2"),
    ],
    ids=str,
)
def test_state_that_is_easily_lost_survives_a_resume(subject, override):
    resumes_exactly(replace(subject, overrides=[override]))


def test_the_suite_catches_a_time_limit_taken_for_an_end(monkeypatch):
    step = TrainingEnv.step

    def confused(self, actions):
        observations, rewards, terminated, truncated, info = step(self, actions)
        return observations, rewards, terminated | truncated, truncated, info

    monkeypatch.setattr(TrainingEnv, "step", confused)
    with pytest.raises(AssertionError, match="At a time_limit"):
        bootstraps_at_a_time_limit_only(Subject("sb3", "ppo", "Discrete"))


def test_the_suite_catches_a_restore_that_loses_the_random_state(monkeypatch):
    monkeypatch.setattr("torch.set_rng_state", lambda state: None)
    with pytest.raises(AssertionError, match="ends otherwise"):
        resumes_exactly(Subject("sb3", "ppo", "Discrete"))


@pytest.mark.parametrize(
    ("subject", "stale", "wrapper"),
    [
        (Subject("sb3", "sac", "Box"), 0, "normalize_observation"),
        (Subject("rllib", "dqn", "Discrete"), 0, "normalize_observation"),
        (Subject("sb3", "dqn", "Discrete"), 1, "normalize_reward"),
    ],
    ids=str,
)
def test_the_suite_catches_a_buffer_of_values_as_they_were_normalised(
    monkeypatch, subject, stale, wrapper
):
    def defer_unless_stale(env):
        if env.statistics[stale] is None:
            env._defers = True
        else:
            env.normalise_observations = env.normalise_rewards = lambda values: values

    monkeypatch.setattr(TrainingEnv, "defer_normalising", defer_unless_stale)
    with pytest.raises(AssertionError, match=f"With {wrapper}, a state"):
        replays_under_the_latest_statistics(subject)


def test_the_suite_covers_the_group_trainers():
    assert {x.backend for x in subjects() if x.as_group} == {"numba", "sb3", "rllib"}


@pytest.mark.parametrize("as_group", [False, True])
def test_the_suite_catches_a_backend_that_gives_no_critic(monkeypatch, as_group):
    read = TorchBridge.read
    monkeypatch.setattr(TorchBridge, "read", lambda *given: replace(read(*given), critic=()))
    subject = Subject("sb3", "ppo", "Discrete", ["train.steps=64"], as_group)
    with pytest.raises(AssertionError, match="gives no value"):
        bootstraps_at_a_time_limit_only(subject)
