"""Reported returns are the whole game's, whatever wrappers make of its episodes."""

from contextlib import closing

import numpy as np
import pytest
from harness import QUICK_PPO, result

from orchestrator import rollout
from orchestrator.config.compose import compose_config
from orchestrator.envs import scorekeeping
from orchestrator.envs.training import TrainingEnv
from orchestrator.evaluation.checker import check_env
from orchestrator.runs.journal import read_points, series

GAME = ["env=gym", "env.id=sample_envs:Game"]
ATARI = "stable_baselines3.common.atari_wrappers"
LIVES, FIRE = f"{ATARI}.EpisodicLifeEnv", f"{ATARI}.FireResetEnv"


def custom(*targets):
    return f"env.wrappers.custom=[{','.join(f'{{_target_:{x}}}' for x in targets)}]"


WHOLE = {
    "lives": ([*GAME, custom(LIVES)], 30),
    "steps inside resets": ([*GAME, custom(f"{ATARI}.NoopResetEnv,noop_max:4", LIVES, FIRE)], 30),
    "over inside a reset": ([*GAME, "env.kwargs.losses=[10,29]", custom(LIVES)], 30),
    "other rewards": ([*GAME, custom("sample_envs.Bonus,amount:5", LIVES)], 30),
    "skipped frames": ([*GAME, custom(LIVES), "env.wrappers.max_and_skip=4"], 30),
    "a time limit": ([*GAME, custom(LIVES), "env.wrappers.max_episode_steps=25"], 25),
    "no step in its reset": ([*GAME, custom("sample_envs.QuietLives")], 30),
    "wrapped by its maker": (["env=gym", "env.id=sample_envs:wrapped_game"], 60),
    "a wrapper's time limit": (
        [*GAME, custom("gymnasium.wrappers.TimeLimit,max_episode_steps:7")],
        7,
    ),
}


def played(words, count=5, **options):
    return rollout(episodes=count, settings=[*words, "env.num_envs=2"], policy="random", **options)


def training_returns(words, resets_itself):
    """The mean return, the count of games, and the count of episodes that the learner saw."""
    with closing(TrainingEnv(compose_config([*words, "env.num_envs=2"]))) as env:
        env.reset()
        episodes = 0
        for _ in range(100):
            _, _, terminated, truncated, _ = env.step(np.zeros(2, int))
            episodes += (done := terminated | truncated).sum()
            if done.any() and not resets_itself:
                env.reset(options={"reset_mask": done})
        total, games = env.report().totals["return"]
    return total / games, games, episodes


@pytest.fixture
def warnings(monkeypatch):
    said = []
    monkeypatch.setattr(scorekeeping.log, "warning", lambda _, text: said.append(text))
    return said


@pytest.mark.parametrize(("words", "wanted"), WHOLE.values(), ids=WHOLE)
def test_the_return_is_the_whole_games(words, wanted, warnings):
    assert [each.raw_rewards.sum() for each in played(words)] == [wanted] * 5
    for resets_itself in (True, False):
        assert training_returns(words, resets_itself)[0] == wanted
    findings = check_env(compose_config(words).env, 45, 10)
    assert not (findings.fatal or findings.faults or warnings)


def test_the_learner_still_sees_an_episode_for_each_life():
    _, games, episodes = training_returns([*GAME, custom(LIVES)], resets_itself=False)
    assert (games, episodes) == (6, 20)


@pytest.mark.parametrize("wrapper", [LIVES, "sample_envs.QuietLives"])
def test_a_case_begins_its_own_game_after_one_that_was_cut(wrapper):
    wrapped, bare = (played(words, max_steps=4) for words in ([*GAME, custom(wrapper)], GAME))
    for ours, wanted in zip(wrapped, bare, strict=True):
        np.testing.assert_array_equal(ours.observations, wanted.observations)


def test_a_wrapper_that_restarts_a_game_with_lives_left_does_not_cut_its_test(warnings):
    words = [*GAME, custom("sample_envs.EndsAfter,steps:10")]
    assert [each.raw_rewards.sum() for each in played(words)] == [30] * 5
    assert not warnings
    assert training_returns(words, resets_itself=True)[0] == 10
    assert len(warnings) == 1


def test_an_end_that_is_a_rule_of_the_task_stands_and_is_named(warnings):
    words = "env=gym", "env.id=sample_envs:Tank", custom("sample_envs.EndsAfter,steps:6")
    assert [(len(each), each.terminated) for each in played(words)] == [(6, True)] * 5
    assert ["ends episodes before the env does" in said for said in warnings] == [True]


@pytest.mark.parametrize("more", ["backend=rllib", "env.workers=1"])
def test_a_run_reports_whole_games_everywhere(cli, untracked, tmp_path, more):
    wrapper = LIVES if more == "backend=rllib" else "sample_envs.QuietLives"  # quick to import
    words = "name=a", "train.steps=600", "train.checkpoint_every=600", "env.test_cases=40"
    cli(*GAME, *QUICK_PPO, *words, custom(wrapper), more)
    run = tmp_path / "outputs/runs/a"
    assert result(run)["test"]["default"]["return"] == 30
    for curve in ("train/return", "validation/score"):
        assert {value for _, value in series(read_points(run)[0], curve)} == {30}


def test_statistics_that_no_policy_keeps_are_named(cli):
    said = cli("check", *GAME, custom("gymnasium.wrappers.NormalizeObservation"), "steps=5", code=2)
    assert "normalize_observation=true" in said.stderr
