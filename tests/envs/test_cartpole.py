"""CartPole stepped as one array, beside Gymnasium's plain envs."""

import gymnasium as gym
import numpy as np
import pytest

from orchestrator.envs.batch import Copies
from orchestrator.support.pickling import dumps, loads


def copies(**settings):
    return Copies([gym.make("CartPole-v1", disable_env_checker=True, **settings) for _ in range(6)])


def play(env, steps, seed):
    rng, seen = np.random.default_rng(seed), []
    for step in range(steps):
        seen.append(env.step(rng.integers(2, size=6))[:4])
        if step % 7 == 0:
            seen.append(env.reset(options={"reset_mask": rng.random(6) < 0.1})[0])
    return seen


def test_every_number_is_the_plain_envs_also_after_a_resume():
    batched, plain, resumed = (copies(max_episode_steps=25) for _ in range(3))
    plain.plain_envs()
    np.testing.assert_equal(batched.reset(seed=3), plain.reset(seed=3))
    np.testing.assert_equal(seen := play(batched, 300, 0), play(plain, 300, 0))
    assert np.any([step[2:] for step in seen if len(step) == 4], axis=(0, 2)).all()
    resumed.set_state(loads(dumps(batched.get_state())))
    assert resumed._poles and not plain._poles
    np.testing.assert_equal(play(resumed, 100, 1), play(plain, 100, 1))


def test_a_change_to_a_copy_takes_effect_and_survives_a_resume():
    batched, plain, resumed = copies(), copies(), copies()
    plain.plain_envs()
    for env in (batched, plain):
        env.reset(seed=0)
        play(env, 5, 0)
        env.plain_envs()[2].unwrapped.gravity = 1.0
    resumed.set_state(loads(dumps(batched.get_state())))
    np.testing.assert_equal(expected := play(plain, 50, 1), play(batched, 50, 1))
    np.testing.assert_equal(expected, play(resumed, 50, 1))


@pytest.mark.parametrize("settings", [{"sutton_barto_reward": True}, {"render_mode": "rgb_array"}])
def test_another_cartpole_is_stepped_copy_by_copy(settings):
    assert copies()._poles and not copies(**settings)._poles
