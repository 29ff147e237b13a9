import itertools
from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest
from harness import WALK
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from orchestrator.config.compose import compose_config
from orchestrator.envs.bounds import Bounds
from orchestrator.envs.training import TrainingEnv, training_seed
from orchestrator.envs.workers import make_batch
from orchestrator.policy.preprocessing import Moments
from orchestrator.roles.algorithms import SAC
from orchestrator.training.noise import ActionNoise

BONUS = "custom=[{_target_:sample_envs.Bonus,amount:3}]"
PICTURE = ["render_observation=true", "resize=[36,40]", "grayscale=true"]


def training_env(*wrappers, words=(), env=WALK):
    return TrainingEnv(
        compose_config([*env, *words, *(f"env.wrappers.{word}" for word in wrappers)])
    )


def play(env, steps=60):
    with closing(env):
        env.action_space.seed(0)
        observations, rewards = [env.reset()[0]], []
        for _ in range(steps):
            observation, reward, *_ = env.step(env.action_space.sample())
            observations.append(observation)
            rewards.append(reward)
        return np.array(observations), np.array(rewards)


def test_every_combination_of_wrappers_stays_in_its_space_and_reports_raw_returns():
    choices = [
        *(["normalize_observation=true"], ["normalize_reward=true"], ["frame_stack=3"]),
        *(["clip_reward=0.5"], ["discrete_rewards=true"], ["max_and_skip=2"], [BONUS]),
        *(["sticky_actions=0.3"], ["dtype=float32"], ["max_episode_steps=4"], PICTURE),
    ]
    for picks in itertools.product([False, True], repeat=len(choices)):
        words = [word for group in itertools.compress(choices, picks) for word in group]
        # Four steps are too few to reach the end when it starts at its left.
        env = training_env(*words, words=["env.num_envs=1", "env.kwargs.limit=4"])
        observations = [env.reset()[0]] + [env.step(np.zeros(1, int))[0] for _ in range(4)]
        assert all(observation in env.observation_space for observation in observations), words
        assert env.report().totals["return"].tolist() == [-4, 1], words


def test_frames_stack_as_in_gymnasium():
    plain, _ = play(training_env(words=["env.num_envs=1"]))
    env = training_env("frame_stack=3", words=["env.num_envs=1"])
    seed = training_seed(0, 0, 0)
    stacked, _ = play(env)
    from sample_envs import Walk

    theirs = gym.vector.SyncVectorEnv([lambda: gym.wrappers.FrameStackObservation(Walk(), 3)])
    env.action_space.seed(0)
    wanted = [theirs.reset(seed=seed)[0]]
    wanted += [theirs.step(env.action_space.sample())[0] for _ in range(60)]
    np.testing.assert_array_equal(stacked, np.reshape(wanted, stacked.shape))
    np.testing.assert_array_equal(stacked[..., -3:], plain)


def test_the_order_that_wrappers_are_written_in_does_not_matter():
    words = ["frame_stack=5", "normalize_observation=true", "sticky_actions=0.2"]
    first, second = play(training_env(*words)), play(training_env(*reversed(words)))
    assert first[0].shape[-1] == 15
    np.testing.assert_array_equal(first[0], second[0])


@pytest.mark.parametrize(
    ("wrappers", "reward"),
    [
        (["clip_reward=0.25"], -0.25),
        (["clip_reward=[-0.5,0]"], -0.5),
        ([BONUS], 2),
        ([BONUS, "discrete_rewards=true"], 1),
        (["max_and_skip=3"], -3),
    ],
)
def test_rewards_that_are_learnt_from(wrappers, reward):
    _, rewards = play(training_env(*wrappers, words=["algo.reward_scale=2"]), steps=1)
    assert set(rewards.flat) == {2 * reward}


def test_normalised_rewards_match_gymnasiums():
    words = ["env.num_envs=1", "env.kwargs.fault=endless"]
    _, ours = play(training_env("normalize_reward=true", words=words), steps=200)
    from sample_envs import Walk

    theirs = gym.wrappers.NormalizeReward(Walk("endless"), gamma=0.99)
    theirs.reset()
    wanted = [theirs.step(0)[1] for _ in range(200)]
    np.testing.assert_allclose(ours[5:, 0], wanted[5:], rtol=1e-3)


@pytest.mark.parametrize("space", ["dict", "tuple"])
def test_workers_change_nothing(space):
    env = ["env=gym", "env.id=sample_envs:Shown", f"env.kwargs.space={space}", "env.num_envs=5"]
    here, there = play(training_env(env=env)), play(training_env(env=env, words=["env.workers=2"]))
    np.testing.assert_array_equal(here[0], there[0])
    np.testing.assert_array_equal(here[1], there[1])


def test_a_native_batch_takes_single_env_wrappers():
    env = training_env("sticky_actions=0.5", "frame_stack=2", env=["env=opamp", "env.num_envs=3"])
    observations, _ = play(env, steps=40)
    assert observations[-1] in env.observation_space
    assert env.report().totals["return"][1] >= 3


def test_a_whole_number_in_info_does_not_round_the_other_copies():
    with closing(make_batch(compose_config(WALK).env, 2)) as env:
        env.reset(seed=0)
        env.envs[0].unwrapped.place = 4
        distances = env.step(np.array([1, 0]))[4]["distance"]
    assert distances[0] == 0 and distances[1] % 1


def test_seeds_of_different_runs_share_no_episodes():
    starts = [training_env(words=[f"seed={seed}"]).reset()[0][:, 0] for seed in (0, 1)]
    assert not set(starts[0]) & set(starts[1])


def test_a_nested_value_outside_its_space_is_named():
    space = gym.spaces.Dict(a=gym.spaces.Tuple([gym.spaces.Box(0, 1, (2, 2))]))
    batch = {"a": (np.array([[[0, 1], [-2, 0]]], np.float32),)}
    wanted = "observation['a'][0][1, 0] is -2.0, below its lower bound 0.0"
    assert Bounds(space).fault(batch) == wanted
    assert Bounds(space).fault(Bounds(space).clip(batch)) is None


@given(arrays(float, (12, 2), elements=st.floats(-1e3, 1e3)), st.integers(1, 11))
def test_moments_merge_to_those_of_the_whole(values, cut):
    merged = Moments.empty((2,)).merged(Moments.of(values[:cut])).merged(Moments.of(values[cut:]))
    np.testing.assert_allclose(merged.mean, values.mean(0), atol=1e-9)
    np.testing.assert_allclose(merged.variance, values.var(0), atol=1e-6)


@pytest.mark.parametrize(("kind", "memory"), [("normal", 0), ("ou", 0.85)])
def test_noise_has_the_memory_and_the_size_that_are_set(kind, memory):
    noise = ActionNoise(SAC(action_noise=kind, noise_sigma=0.3), 20_000, 1, seed=0)
    *_, before, last = (noise.draw(np.zeros(20_000, bool))[:, 0] for _ in range(50))
    assert np.corrcoef(before, last)[0, 1] == pytest.approx(memory, abs=0.05)
    assert last.std() == pytest.approx(0.3 / np.sqrt(1 - memory**2), rel=0.05)
    assert noise.draw(np.ones(20_000, bool)).std() == pytest.approx(0.3, rel=0.05)


def test_a_workers_fault_is_passed_on_to_the_jobs_env(monkeypatch):
    warnings = []
    worker, ours = training_env(words=["env.kwargs.fault=outside"]), training_env()
    worker.reset()
    monkeypatch.setattr("orchestrator.envs.batch.log.warning", lambda *said: warnings.append(said))
    for _ in range(2):
        ours.absorb(worker.report())
    assert [said[1] for said in warnings] == ["observation[2] is 7.5, above its upper bound 5.0"]
