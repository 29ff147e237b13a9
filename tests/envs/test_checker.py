import time

import pytest
from harness import WALK
from sample_envs import Walk


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("outside", "At step 3, observation[2] is 7.5, above its upper bound 5.0"),
        ("nan_value", "observation[2] is NaN"),
        ("nan_reward", "the reward is NaN"),
        ("shape", "has shape (2,), but its space has shape (3,)"),
        ("dtype", "has dtype float64, but its space has float32"),
        ("unseeded", "ignores its seed"),
        ("old_step", "returned 4 values, as in the old Gym"),
        ("old_reset", "reset returned no info"),
        ("crash", "raised ConnectionError: the simulator went away"),
    ],
)
def test_a_fault_is_named(cli, fault, message):
    words = f"env.kwargs.fault={fault}", "env.kwargs.fault_from=3", "steps=100"
    assert message in cli("check", *WALK, *words, code=2).stderr


@pytest.mark.parametrize("fault", ["old_step", "nan_value", "shape"])
def test_training_checks_first(cli, tmp_path, fault):
    cli(*WALK, f"env.kwargs.fault={fault}", code=2)
    assert not (tmp_path / "outputs").exists()


def test_an_env_that_never_ends_is_checked_and_told_so(cli):
    said = cli("check", *WALK, "env.kwargs.fault=endless", "steps=1000000000", "seconds=0.2").stdout
    assert "No episode ended" in said and "No faults" in said


def test_a_slow_first_step_does_not_use_up_the_time(cli, monkeypatch):
    waits, step = iter([1.1]), Walk.step
    monkeypatch.setattr(Walk, "step", lambda *given: time.sleep(next(waits, 0)) or step(*given))
    assert "20 steps" in cli("check", *WALK, "steps=20", "seconds=1").stdout


@pytest.mark.parametrize("env", ["cartpole", "opamp", "opamp_autockt"])
def test_our_own_envs_pass(cli, env):
    assert "No faults found" in cli("check", f"env={env}", "steps=300").stdout


def test_a_wrapper_may_make_an_unsupported_space_a_supported_one(cli):
    words = "env=gym", "env.id=sample_envs:Shown", "env.kwargs.space=text", "steps=20"
    said = cli("check", *words, "env.wrappers.custom=[{_target_:sample_envs.Length}]")
    assert "Discrete(5)" in said.stdout


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("unseeded", "ignores its seed"),
        ("nan_reward", "At step 2, in the group 'guest', the reward is NaN"),
    ],
)
def test_a_fault_of_a_group_is_named(cli, fault, message):
    words = "env=pettingzoo", "env.id=sample_teams:Faulty", f"env.kwargs.fault={fault}", "steps=30"
    assert message in cli("check", *words, code=2).stderr
