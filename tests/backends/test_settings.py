"""Each `algo.*` key reaches its library."""

import dataclasses
from contextlib import closing

import numpy as np
import pytest
from harness import WALK

from orchestrator.config.compose import compose_config
from orchestrator.policy.policy import GROUP
from orchestrator.support.errors import UserError
from orchestrator.testing import subjects
from orchestrator.training.preflight import preflight
from orchestrator.training.state import TrainingState

BASE = {
    "hidden_sizes": "[8]",
    "rollout_steps": 8,
    "minibatch_size": 16,
    "epochs": 2,
    "batch_size": 8,
    "learning_starts": 40,
    "updates_per_step": 0.1,
    "target_update_every": 64,
    "action_noise": "ou",
    "learning_rate": 0.01,
    "epsilon": 0.5,
}
OTHER = {
    "gamma": 0.5,
    "learning_rate": "[0.01,0]",
    "hidden_sizes": "[8,8]",
    "activation": "elu",
    "reward_scale": 0.01,
    "rollout_steps": 5,
    "entropy_coefficient": "[0,1]",
    "value_coefficient": 0.001,
    "max_grad_norm": 0.001,
    "initial_std": 0.1,
    "gae_lambda": 0.1,
    "clip_range": "[[0,0.2],[0.1,0.0001]]",
    "epochs": 3,
    "minibatch_size": 8,
    "kl_stop": 1e-9,
    "kl_penalty_target": 1e-9,
    "buffer_size": 16,
    "batch_size": 4,
    "learning_starts": 100,
    "updates_per_step": 0.2,
    "epsilon": "[0.5,0]",
    "target_update_every": 128,
    "tau": 0.5,
    "action_noise": "normal",
    "noise_sigma": 0.5,
    "noise_theta": 0.9,
    "initial_temperature": 0.1,
    "target_entropy": 5,
    "policy_delay": 1,
    "target_noise": 0.01,
    "target_noise_clip": 0.01,
    "critic_hidden_sizes": "[4]",
    "encoder": "{_target_:sample_networks.Stateful}",
    "memory": "lstm",
    "memory_size": "5 algo.memory=lstm",
    "learn_temperature": False,
    "quantiles": 7,
    "dropped_quantiles": 9,
}
PAIRS = sorted({(s.backend, s.algo) for s in subjects() if s.backend in ("sb3", "rllib")})


def weights(words):
    config = compose_config(words)
    preflight(config)
    with closing(TrainingState(config, None, fresh_episodes=False)) as learner:
        while learner.env.steps < config.train.steps:
            learner.trainer.step()
        layers = learner.trainer.policies()[GROUP].network.named_layers()
        return np.concatenate([layer.weight.ravel() for _, layer in layers])


def words_for(backend, algo):
    words = [*WALK, f"backend={backend}", f"algo={algo}", "env.num_envs=4", "train.steps=256"]
    keys = [field.name for field in dataclasses.fields(compose_config(words).algo)]
    words += [f"env.kwargs.continuous={'dqn' not in algo}"]
    return words + [f"algo.{key}={BASE[key]}" for key in keys if key in BASE], keys


@pytest.mark.parametrize(("backend", "algo"), PAIRS)
def test_every_key_changes_training_or_is_refused(backend, algo):
    words, keys = words_for(backend, algo)
    usual = weights(words)
    assert np.array_equal(usual, weights(words))
    dropped, refused = [], []
    other = OTHER | {"actor": f"{{_target_:sample_networks.Scorer,outputs:{1 + ('dqn' in algo)}}}"}
    for key in keys:
        try:
            if np.array_equal(usual, weights([*words, *f"algo.{key}={other[key]}".split()])):
                dropped.append(key)
        except UserError:
            refused.append(key)
    assert not dropped
    other_kl = {"sb3": "kl_penalty_target", "rllib": "kl_stop"}[backend]
    assert sorted(refused) == [
        *["actor"] * (algo in ("qrdqn", "sac", "td3", "tqc")),
        *["critic_hidden_sizes"] * ("dqn" in algo),
        *[other_kl] * (algo == "ppo"),
    ]


@pytest.mark.parametrize(
    ("backend", "algo", "option"),
    [
        ("sb3", "ppo", "clip_range_vf=0.001"),
        ("sb3", "ppo", "policy_kwargs.ortho_init=false"),
        ("sb3", "dqn", "n_steps=3"),
        ("rllib", "ppo", "vf_clip_param=0.01"),
        ("rllib", "ppo", "use_critic=false"),
        ("rllib", "ppo", "grad_clip_by=value"),
        ("rllib", "impala", "vtrace_clip_rho_threshold=0.1"),
        ("rllib", "impala", "vtrace_clip_pg_rho_threshold=0.1"),
        ("rllib", "appo", "target_network_update_freq=100"),
        ("rllib", "appo", "tau=0.1"),
        ("rllib", "dqn", "double_q=true"),
        ("rllib", "dqn", "td_error_loss_fn=mse"),
        ("rllib", "sac", "grad_clip=0.001"),
    ],
)
def test_a_librarys_own_option_is_passed_through(backend, algo, option):
    words, _ = words_for(backend, algo)
    assert not np.array_equal(weights(words), weights([*words, f"backend.options.{option}"]))
