import dataclasses
import importlib.util
from pathlib import Path

import gymnasium as gym
import imageio.v2 as imageio
import numpy as np
import pytest

from orchestrator import UserError, load_trajectories, rollout
from orchestrator.support.nests import each_array

NESTED = ["env=gym", "env.id=kelly:NamedCoinFlip"]


def test_the_command_writes_what_python_returns(cli, trained):
    said = cli("rollout", f"run={trained['cartpole']}", "episodes=5", "sample=true", "out=a/b.npz")
    returned = rollout(trained["cartpole"], 5, sample=True)
    assert f" {sum(map(len, returned))} " in said.stdout
    for ours, theirs in zip(load_trajectories("a/b.npz"), returned, strict=True):
        each_array(np.testing.assert_array_equal, *map(dataclasses.asdict, (ours, theirs)))


def test_nested_observations_need_no_pickle(tmp_path):
    returned = rollout(settings=NESTED, policy="random", out=tmp_path / "nested.npz")
    with np.load(tmp_path / "nested.npz", allow_pickle=False) as file:
        arrays = dict(file)
    steps = arrays["lengths"].sum()
    assert (arrays["format"], arrays["actions"].shape) == (1, (steps,))
    assert arrays["observations.game.0"].shape == (steps + 10, 1)
    for ours, theirs in zip(load_trajectories(tmp_path / "nested.npz"), returned, strict=True):
        assert isinstance(ours.observations["game"], tuple)
        each_array(np.testing.assert_array_equal, ours.observations, theirs.observations)


def test_a_newer_or_damaged_file_is_named(tmp_path):
    np.savez(path := tmp_path / "data.npz", format=3)
    with pytest.raises(UserError, match="has format 3"):
        load_trajectories(path)
    path.write_bytes(path.read_bytes()[:50])
    with pytest.raises(UserError, match="Cannot read trajectories"):
        load_trajectories(path)


def test_minari_loads_the_dataset_and_the_home_folder_is_left_alone(cli, tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.delenv("MINARI_DATASETS_PATH", raising=False)
    words = ["rollout", *NESTED, "policy=random", "out=datasets/coins-v0"]
    cli(*words)
    assert not list(home.iterdir())
    assert "coins-v0 exists" in cli(*words, code=2).stderr

    import minari

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "datasets"))
    dataset, expected = minari.load_dataset("coins-v0"), rollout(settings=NESTED, policy="random")
    assert dataset.total_steps == sum(map(len, expected))
    for episode, trajectory in zip(dataset.iterate_episodes(), expected, strict=True):
        each_array(np.testing.assert_array_equal, episode.observations, trajectory.observations)
        assert episode.actions.tolist() == trajectory.actions.tolist()
        assert episode.rewards.tolist() == trajectory.raw_rewards.tolist()
        assert episode.infos["log_probabilities"][1:] == pytest.approx(trajectory.log_probabilities)
        assert episode.terminations[-1] == trajectory.terminated
        assert episode.terminations.sum() + episode.truncations.sum() == 1


@pytest.mark.parametrize("name", ["film.mp4", "film.gif"])
def test_a_video_shows_every_observation_with_no_display(tmp_path, monkeypatch, name):
    monkeypatch.delenv("DISPLAY", raising=False)
    path = tmp_path / name
    played = rollout(episodes=2, settings=["env=cartpole"], policy="random", max_steps=8, out=path)
    with imageio.get_reader(path) as reader:
        frames = [np.asarray(frame, float)[..., :3] for frame in reader]
    assert len(frames) == sum(len(trajectory) + 1 for trajectory in played)
    env = gym.make("CartPole-v1", render_mode="rgb_array")
    env.reset(seed=1)
    errors = [abs(frame - env.render()).mean() for frame in frames]
    assert errors[len(played[0]) + 1] < min(1.5, errors[-1])
    assert [file.name for file in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("env=cartpole", "has no policy. Add policy=random"),
        ("env=cartpole policy=randm", "it must be random, or a callable"),
        ("env=cartpole policy=kelly:timd", "Did you mean 'timid'?"),
        ("env=cartpole policy=random out=data.csv", "must end in .npz, .mp4 or .gif"),
        ("env=cartpole policy=random episodes=0", "episodes=0"),
        ("env=cartpole policy=random epsiodes=3", "Did you mean 'episodes'?"),
        ("env=cartpole policy=random history=2", "is for a callable of your own"),
        ("env=cartpole policy=random set=hard", "Unknown set 'hard'"),
        ("env=cartpole policy=random episodes=101 out=a.mp4", "a video holds up to 100"),
        ("env=gym env.id=kelly:CoinFlip policy=random out=a.mp4", "renders as 'rgb_array'"),
        ("episodes=3", "there are no runs"),
    ],
)
def test_mistakes_leave_nothing_behind(cli, words, message):
    assert message in cli("rollout", *words.split(), code=2).stderr
    assert not list(Path().iterdir())


def test_a_failed_rollout_keeps_the_file_that_was_there(tmp_path):
    (path := tmp_path / "film.mp4").write_text("earlier")
    with pytest.raises(UserError):
        rollout(settings=["env=cartpole"], policy=lambda observation: 2, out=path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize(("out", "extra"), [("a.gif", "images"), ("a-v0", "minari")])
def test_a_missing_extra_gives_the_install_line(cli, monkeypatch, out, extra):
    find = importlib.util.find_spec
    absent = {"imageio_ffmpeg", "minari"}
    monkeypatch.setattr("importlib.util.find_spec", lambda n, *a: None if n in absent else find(n))
    said = cli("rollout", "env=cartpole", "policy=random", f"out={out}", code=2)
    assert f"pip install '.[{extra}]'" in said.stderr
