"""A bare script on SB3, with the settings of one of our configs."""

import time
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from orchestrator import value_at
from orchestrator.policy.torch_bridge import TORCH_ACTIVATIONS


def sb3(config: Any) -> float:
    """CPU seconds a step after the first rollout, with the settings of this config."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    from orchestrator_sb3.vec_env import SameStepEnv

    algo, copies = config.algo, config.env.num_envs
    torch.set_num_threads(1)  # These two are as the framework has them.
    torch.distributions.Distribution.set_default_validate_args(False)

    def scale(reward: Any) -> Any:
        return reward * algo.reward_scale

    if hasattr(config.env, "id"):
        scaled = {"wrapper_class": gym.wrappers.TransformReward, "wrapper_kwargs": {"func": scale}}
        plain = make_vec_env(config.env.id, copies, config.seed, **scaled)
        env = VecNormalize(plain, norm_reward=config.env.wrappers.normalize_reward)
    else:  # SB3 cannot take a native batch without an adapter
        native = config.env.make_env(copies)
        native.reset(seed=config.seed)
        env = SameStepEnv(gym.wrappers.vector.TransformReward(native, scale), gives_infos=False)
    model = PPO(
        "MlpPolicy",
        env,
        learning_rate=lambda left: value_at(algo.learning_rate, 1 - left),
        n_steps=algo.rollout_steps,
        batch_size=algo.minibatch_size,
        n_epochs=algo.epochs,
        gamma=algo.gamma,
        gae_lambda=algo.gae_lambda,
        ent_coef=value_at(algo.entropy_coefficient, 0),
        seed=config.seed,
        device="cpu",
        policy_kwargs={
            "net_arch": algo.hidden_sizes,
            "log_std_init": np.log(algo.initial_std),
            "activation_fn": getattr(torch.nn, TORCH_ACTIVATIONS[algo.activation]),
            "optimizer_kwargs": {"eps": 1e-5, "fused": True},
        },
    )
    model.learn(1)
    first, began = model.num_timesteps, time.process_time()
    model.learn(config.train.steps - first, log_interval=None, reset_num_timesteps=False)
    return (time.process_time() - began) / (model.num_timesteps - first)
