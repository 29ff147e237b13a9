"""Subclasses, callbacks, and the options that take a class."""

import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from harness import (
    WALK,
    assert_resumes_and_exports,
    history,
    mlflow_client,
    mlflow_runs,
    result,
    small_run,
)

from orchestrator import load_policy
from orchestrator.runs.journal import read_points, series

VARIANTS = "examples.own_network.variants"
CONTINUOUS = [*WALK, "env.kwargs.continuous=true"]
PPO = [*WALK, *small_run("sb3", "ppo")]


def logged(run, key):
    return [value for _, value in series(read_points(run)[0], key)]


def test_what_a_subclass_and_callbacks_log_reaches_mlflow(cli, tmp_path):
    cli(
        *(*PPO, "train.steps=48", "name=a", f"backend.algorithm_class={VARIANTS}.ShrinkingPPO"),
        "backend.options.shrink=0.5",
        "backend.callbacks=[{_target_:sample_networks.Curriculum}]",
    )
    (run,) = mlflow_runs(client := mlflow_client(tmp_path / "outputs"))
    assert history(client, run.info.run_id, "shrinking/kept") == [(24, 0.5), (48, 0.25)]
    assert history(client, run.info.run_id, "curriculum/limit") == [(24, 5), (48, 6)]
    metrics = run.data.metrics
    assert metrics["test/default/return"] < 0 < metrics["custom/test/default/return"]


@pytest.mark.parametrize(
    ("backend", "algo", "words", "key"),
    [
        ("sb3", "ppo", f"algorithm_class={VARIANTS}.ShrinkingPPO", "shrinking/kept"),
        ("sb3", "sac", "algorithm_class=sample_networks.Averaging", "loss/value"),
        ("sb3", "ppo", "callbacks=[{_target_:sample_networks.Curriculum}]", "curriculum/limit"),
        ("sb3", "td3", f"callbacks=[{{_target_:{VARIANTS}.CountEpisodes}}]", "episodes/count"),
        ("sb3", "ppo", "options={use_sde:true,sde_sample_freq:4}", "loss/value"),
        ("sb3", "sac", "options={use_sde:true,policy_kwargs:{use_expln:true}}", "loss/value"),
        ("sb3", "a2c", "options.policy_kwargs.optimizer_class=torch.optim.AdamW", "loss/value"),
        (
            *("rllib", "ppo"),
            "algorithm_class=sample_learners.Decaying options.learner_config_dict.decay=0.01",
            "learner/updates",
        ),
    ],
)
def test_added_state_survives_a_resume(cli, untracked, backend, algo, words, key):
    own = [f"backend.{word}" for word in words.split()]
    whole = assert_resumes_and_exports(cli, *CONTINUOUS, *small_run(backend, algo), *own)
    assert logged(whole, key)[-1] == logged(whole.with_name("halves"), key)[-1]


def test_a_subclass_of_maskable_ppo_gets_the_masks(cli, untracked):
    words = "env=gym", "env.id=sample_masks:Locks", "env.action_mask=true"
    own = "backend.algorithm_class=sb3_contrib.MaskablePPO"
    assert_resumes_and_exports(cli, *words, *small_run("sb3", "ppo"), own)


def test_sb3s_eval_callback_plays_with_the_runs_preprocessing(cli, untracked):
    # Episodes of this env are all alike, so that each way of scoring must give the same.
    env = "{_target_:sample_networks.fixed_pendulum}"
    kind = "stable_baselines3.common.callbacks.EvalCallback"
    run = assert_resumes_and_exports(
        *(cli, "env.id=sample_networks:fixed_pendulum", *small_run("sb3", "sac")),
        *("env.wrappers.normalize_observation=true", "env.wrappers.frame_stack=2"),
        f"backend.callbacks=[{{_target_:{kind},eval_env:{env},eval_freq:24,warn:false}}]",
        *("algo.learning_starts=1000", "algo.hidden_sizes=[]"),
    )
    expected = logged(run, "validation/score")
    np.testing.assert_allclose(logged(run, "eval/mean_reward"), expected, rtol=1e-4)
    assert logged(run.with_name("halves"), "eval/mean_reward") == logged(run, "eval/mean_reward")


def test_a_callback_ends_the_run(cli, untracked, tmp_path):
    stop = "{_target_:stable_baselines3.common.callbacks.StopTrainingOnMaxEpisodes,max_episodes:2}"
    cli(*PPO, f"backend.callbacks=[{stop}]", "train.steps=100000", "name=a")
    ended = result(tmp_path / "outputs/runs/a")
    assert ended["status"] == "finished" and ended["steps"] <= 192


@pytest.mark.parametrize("backend", ["sb3", "rllib"])
def test_a_fixed_temperature_stays(cli, untracked, tmp_path, backend):
    fixed = "algo.learn_temperature=false", "algo.initial_temperature=0.25", "train.steps=96"
    cli(*CONTINUOUS, *small_run(backend, "sac"), *fixed, "name=a")
    np.testing.assert_allclose(logged(tmp_path / "outputs/runs/a", "loss/temperature")[-1], 0.25)


def test_gsde_gives_the_log_probabilities_of_sb3(cli, untracked):
    cli(*CONTINUOUS, *small_run("sb3", "ppo"), "backend.options.use_sde=true", "train.steps=48")
    cli("export", "out=a.zip")
    seen, rngs = np.ones((1, 3), np.float32), [np.random.default_rng(0)]
    policy, theirs = load_policy("latest"), sb3.PPO.load("a.zip").policy
    decision = policy.act(seen)
    expected = theirs.evaluate_actions(torch.tensor(seen), torch.tensor(decision.actions))[1]
    np.testing.assert_allclose(decision.log_probabilities, expected.detach(), rtol=1e-4)
    assert policy.act(seen, rngs=rngs).actions != decision.actions
    later = *CONTINUOUS, *small_run("sb3", "ppo"), "train.steps=24", "train.init_from=latest"
    cli(*later)  # without gSDE, and then with it again
    cli(*later, "backend.options.use_sde=true")


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("backend.algorithm_class=stable_baselines3.A2C", "subclass of stable_baselines3.ppo"),
        (f"backend=rllib backend.algorithm_class={VARIANTS}.ShrinkingPPO", "PPOTorchLearner"),
        (f"backend.algorithm_class={VARIANTS}.ShrinkingPPO backend.options.shrinc=1", "shrink'"),
        ("backend.callbacks=[{_target_:sample_networks.Spy}]", "BaseCallback"),
        ("backend.callbacks=[{verbose:1}]", "no _target_"),
        ("backend=rllib backend.callbacks=[{_target_:a.B}]", "needs backend=sb3"),
        ("backend.options.n_steps=5", "Use algo.rollout_steps"),
        ("backend.options.use_sde=true", "for continuous actions"),
        ("backend.options.policy_kwargs.features_extractor_class=a.B", "algo.encoder"),
        ("backend.options.policy_kwargs.optimizer_class=torch.optim.Adamm", "Did you mean"),
    ],
)
def test_a_refusal_gives_its_reason(cli, words, expected):
    assert expected in cli(*WALK, *words.split(), code=2).stderr
