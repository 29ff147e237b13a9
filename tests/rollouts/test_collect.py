import dataclasses
import math

import gymnasium as gym
import kelly
import numpy as np
import pytest

from orchestrator import Decision, UserError, load_policy, rollout
from orchestrator.evaluation.scoring import evaluate
from orchestrator.runs.folder import find_run
from orchestrator.runs.loading import load_config
from orchestrator.support.nests import each_array, take

KELLY = ["env=gym", "env.id=kelly:CoinFlip"]


def assert_same(ours, theirs):
    for one, other in zip(ours, theirs, strict=True):
        one, other = dataclasses.asdict(one), dataclasses.asdict(other)
        for name in ("log_probabilities", "values"):  # BLAS sums a batch in another order
            np.testing.assert_allclose(one.pop(name), other.pop(name), rtol=0, atol=1e-12)
        each_array(np.testing.assert_array_equal, one, other)


@pytest.mark.parametrize("env", ["cartpole", "kelly"])
@pytest.mark.parametrize("options", [{}, {"sample": True}, {"policy": "random"}], ids=str)
def test_a_batch_equals_one_episode_at_a_time(trained, env, options):
    batched = rollout(trained[env], 12, seed=3, settings=["env.num_envs=5"], **options)
    alone = [rollout(trained[env], 1, seed=3 + index, **options)[0] for index in range(12)]
    assert_same(batched, alone)
    assert len({len(trajectory) for trajectory in batched}) > 1


@pytest.mark.parametrize("policy", [kelly.timid, kelly.martingale, "kelly:Martingale"])
def test_a_callables_state_and_draws_belong_to_its_episode(policy):
    def played(*settings):
        return rollout(episodes=30, settings=[*KELLY, *settings], policy=policy)

    batched = played("env.num_envs=7")
    assert_same(batched, played("env.num_envs=1"))
    assert max(map(len, batched)) > 50 * min(map(len, batched))
    assert len(np.unique(np.concatenate([trajectory.actions for trajectory in batched]))) > 1


def test_worker_processes_change_nothing():
    settings = {"episodes": 9, "policy": "random"}
    here = rollout(settings=KELLY, **settings)
    assert_same(here, rollout(settings=[*KELLY, "env.workers=2"], **settings))


@pytest.mark.parametrize(
    ("name", "make", "policy"),
    [
        ("CartPole-v1", lambda: gym.make("CartPole-v1"), "random"),
        ("kelly:CoinFlip", kelly.CoinFlip, lambda observation: 7),
    ],
)
def test_every_seed_is_played_once_as_a_plain_loop_plays_it(name, make, policy):
    settings = ["env=gym", f"env.id={name}"]
    trajectories, env = rollout(episodes=40, settings=settings, policy=policy, max_steps=25), make()
    for seed, trajectory in enumerate(trajectories):
        observations, rewards, ended, cut = [env.reset(seed=seed)[0]], [], False, False
        while not (ended or cut or len(rewards) == 25):
            observation, reward, ended, cut, _ = env.step(trajectory.actions[len(rewards)])
            observations.append(observation)
            rewards.append(reward)
        expected = each_array(lambda *arrays: np.stack(arrays), *observations)
        each_array(np.testing.assert_array_equal, trajectory.observations, expected)
        assert trajectory.raw_rewards.tolist() == rewards
        assert len(trajectory) == len(trajectory.values) == len(rewards)
        assert (trajectory.terminated, trajectory.truncated) == (ended, not ended)
    assert {trajectory.terminated for trajectory in trajectories} == {True, False}


def test_greedy_returns_are_those_of_an_evaluation(trained):
    task = load_config(find_run(str(trained["kelly"]), trained["kelly"])).env
    scored = evaluate(task, load_policy(trained["kelly"]), task.cases("test", 8)["default"], "")
    returns = [t.raw_rewards.sum() for t in rollout(trained["kelly"], 8, split="test")]
    assert returns == pytest.approx(scored.values("return"))


def test_a_stored_policy_gives_its_values_probabilities_and_frozen_reward_scale(trained):
    policy = load_policy(trained["kelly"])
    trajectory = max(rollout(trained["kelly"], 8, sample=True), key=len)
    greedy = policy.act(take(trajectory.observations, slice(-1)))
    assert trajectory.values == pytest.approx(greedy.values)
    assert (trajectory.actions != greedy.actions).any()
    assert (trajectory.log_probabilities <= greedy.log_probabilities + 1e-12).all()
    normalised = np.clip(trajectory.raw_rewards / policy.reward_moments.deviation, -10, 10)
    assert policy.reward_moments.deviation > 2
    assert trajectory.rewards == pytest.approx(2 * normalised)


def test_rewards_are_processed_without_a_run():
    settings = [*KELLY, "env.wrappers.clip_reward=1", "algo.reward_scale=3"]
    trajectory = max(rollout(settings=settings, policy="random"), key=len)
    assert abs(trajectory.raw_rewards).max() > 1
    assert trajectory.rewards == pytest.approx(3 * trajectory.raw_rewards.clip(-1, 1))


def test_random_actions_are_uniform_with_the_probability_that_is_recorded():
    (swing,) = rollout(episodes=1, settings=["env=gym", "env.id=Pendulum-v1"], policy="random")
    assert -2 <= swing.actions.min() < -1.9 < 1.9 < swing.actions.max() <= 2
    assert swing.log_probabilities == pytest.approx(-math.log(2))
    games = rollout(episodes=300, settings=KELLY, policy="random")
    bets = np.concatenate([game.actions for game in games])
    assert np.bincount(bets) / len(bets) == pytest.approx([1 / 11] * 11, abs=0.025)
    assert games[0].log_probabilities == pytest.approx(-math.log(11))


def test_a_callable_sees_the_last_observations_of_its_own_episode():
    def remember(observations, state):
        oldest, newest = observations[1][[0, -1]]
        assert observations[0].shape == (3, 1)
        observations[1][:] = 0
        return Decision(0, oldest, newest, state)

    for trajectory in rollout(episodes=12, settings=KELLY, policy=remember, history=3):
        rounds = trajectory.observations[1][:-1].tolist()
        assert trajectory.values.tolist() == rounds
        assert trajectory.log_probabilities.tolist() == (rounds[:1] * 2 + rounds)[: len(rounds)]


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (lambda observation: 11, "action 11, which is not in Discrete"),
        (lambda observation: 0.5, "action 0.5, which is not in"),
        (lambda observation: None, "action None, which is not in"),
        (lambda observation: [1, 1], "which is not in"),
        (lambda observation, state: 1, r"Return \(action, state\)"),
        (lambda observation, memory: 1, "may take `state`, `rng` and `mask`"),
        (kelly.CoinFlip, "cannot be used"),
    ],
)
def test_a_callable_that_does_not_fit_is_told_why(policy, message):
    with pytest.raises(UserError, match=message):
        rollout(settings=KELLY, policy=policy)


def test_more_than_memory_holds_is_refused_near_the_start(monkeypatch):
    calls = []
    monkeypatch.setattr("orchestrator.evaluation.rollouts.recording.MEMORY_SHARE", 1e-5)
    with pytest.raises(UserError, match="episodes=100000 would take over"):
        rollout(episodes=100_000, settings=KELLY, policy=lambda _: calls.append(1) or 0)
    assert len(calls) < 1000
