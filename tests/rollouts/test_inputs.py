from pathlib import Path

import gymnasium as gym
import pytest

from orchestrator import UserError, load_trajectories, rollout


def test_the_envs_own_data_is_not_replaced_but_an_earlier_rollout_is(tmp_path, monkeypatch):
    def make(prices):
        Path(prices).read_bytes()
        return gym.make("CartPole-v1").unwrapped

    monkeypatch.setitem(gym.registry, "Priced-v0", gym.envs.registration.EnvSpec("Priced-v0", make))
    monkeypatch.chdir(tmp_path)
    Path("prices.npz").write_bytes(b"mine")
    Path("same.npz").hardlink_to("prices.npz")
    settings = ["env=gym", "env.id=Priced-v0", "env.kwargs.prices=prices.npz"]
    with pytest.raises(UserError, match=r"same.npz is an input of this command \(as prices.npz"):
        rollout(settings=settings, policy="random", out="same.npz")
    for episodes in (1, 2):
        rollout(episodes=episodes, settings=settings, policy="random", out="new.npz")
    assert len(load_trajectories("new.npz")) == 2
