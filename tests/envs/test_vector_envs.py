"""A task's vector env is used as it is, adapted or refused."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from sample_vectors import CartPoles, Counters, Counting

from orchestrator.config.compose import compose_config
from orchestrator.envs.training import TrainingEnv
from orchestrator.envs.workers import make_batch
from orchestrator.evaluation.checker import check_env
from orchestrator.evaluation.scoring import outcomes_of_rule
from orchestrator.roles.task import Wrappers
from orchestrator.support.errors import RunError, UserError

GYMNASIUMS = [("vector_entry_point", None), ("sync", None), ("sync", "SameStep")]
GYMNASIUMS += [("sync", "Disabled")]


def training_env(task):
    return closing(TrainingEnv(replace(compose_config(["env=cartpole", "algo=a2c"]), env=task)))


def experience(task, resets_itself):
    with training_env(task) as env:
        seen, rng = [env.reset()[0]], np.random.default_rng(0)
        for _ in range(60):
            observations, rewards, terminated, truncated, _ = env.step(rng.integers(2, size=3))
            seen += [observations, rewards, done := terminated | truncated]
            if done.any() and not resets_itself:
                seen.append(env.reset(options={"reset_mask": done})[0])
        assert env.report().totals["return"][1] > 3
    return np.concatenate([each.ravel() for each in seen])


def returns(task):
    outcomes = outcomes_of_rule(task, lambda x: (x[:, 2] > 0) * 1, task.cases("test", 7)["default"])
    return [outcome.metrics["return"] for outcome in outcomes]


@pytest.mark.parametrize(("mode", "autoreset"), GYMNASIUMS)
def test_gymnasiums_vector_envs_give_what_plain_envs_give(mode, autoreset):
    sizes = {"num_envs": 3, "evaluation_envs": 2, "wrappers": Wrappers(max_episode_steps=40)}
    plain, vector = CartPoles(**sizes), CartPoles(mode=mode, autoreset=autoreset, **sizes)
    findings = check_env(vector, 100, 10)
    assert not (findings.fatal or findings.faults)
    assert returns(vector) == returns(plain) and len(set(returns(plain))) > 1
    for resets_itself in (True, False):
        wanted = experience(plain, resets_itself)
        np.testing.assert_allclose(experience(vector, resets_itself), wanted, atol=1e-5)


@pytest.mark.parametrize(
    ("habits", "declares", "message"),
    [
        ("ignores_mask", "NextStep", "ignores options['reset_mask']"),
        ("ignores_mask blind", None, "ignores options['reset_mask']"),
        ("ignores_mask noisy", None, "ignores options['reset_mask']"),
        ("ignores_mask noisy unseeded", None, "ignores options['reset_mask']"),
        ("same_step blind", None, "in the same step"),
        ("same_step sparse", None, "in the same step"),
        ("same_step", "NextStep", "in the same step"),
    ],
)
def test_a_habit_that_corrupts_episodes_is_refused(habits, declares, message):
    assert message in check_env(Counting(habits=habits, declares=declares), 50, 10).fatal


@pytest.mark.parametrize("habits", ["", "blind", "noisy", "sparse", "stray"])
def test_a_sound_vector_env_is_used_as_it_is(habits):
    task = Counting(habits=habits, declares="NextStep" if habits else None)
    assert check_env(task, 50, 10).fatal is None
    assert type(make_batch(task, 4)) is Counters


def test_a_same_step_reset_needs_the_final_observation():
    with pytest.raises(UserError, match="final_obs"):
        check_env(Counting(habits="same_step", declares="SameStep"), 50, 10)


def test_a_same_step_reset_that_comes_too_late_for_the_checker_stops_training():
    with training_env(Counting(habits="same_step long", num_envs=2)) as env:
        env.reset()
        with pytest.raises(RunError, match="in the same step"):
            for _ in range(2001):
                env.step(np.zeros(2, int))


def test_another_count_of_copies_is_refused():
    with pytest.raises(UserError, match=r"make_env\(1\) gave a vector env of 2 copies"):
        check_env(Counting(habits="miscounts"), 50, 10)


def test_a_stored_vector_env_that_was_not_adapted_gives_way_to_fresh_episodes():
    task = CartPoles(mode="vector_entry_point", num_envs=3)
    with training_env(task) as stored, training_env(task) as env:
        assert env.restore(stored.snapshot())
        stored._env = task.make_env(3)
        assert not env.restore(stored.snapshot())
