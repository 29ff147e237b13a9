"""The libraries by themselves: python -m benchmarks.bare NAME SEED [WORD ...]

`sb3` and `rllib` train with the settings that the words give and print the steps a second after
their first rollout. `rllib_defaults` prints a greedy score after every iteration.
"""

import sys
import time
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from orchestrator import value_at
from orchestrator.config.compose import compose_config
from orchestrator.policy.torch_bridge import TORCH_ACTIVATIONS
from orchestrator.support.machine import tune_process


def sb3(config: Any) -> None:
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    from orchestrator_sb3.vec_env import SameStepEnv

    algo, copies = config.algo, config.env.num_envs

    def scale(reward: Any) -> Any:
        return reward * algo.reward_scale

    if hasattr(config.env, "id"):
        scaled = {"wrapper_class": gym.wrappers.TransformReward, "wrapper_kwargs": {"func": scale}}
        env = VecNormalize(
            make_vec_env(config.env.id, copies, config.seed, **scaled), norm_reward=False
        )
    else:  # SB3 cannot take a native batch without an adapter
        native = config.env.make_env(copies)
        native.reset(seed=config.seed)
        env = SameStepEnv(gym.wrappers.vector.TransformReward(native, scale))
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
            "activation_fn": getattr(torch.nn, TORCH_ACTIVATIONS[algo.activation]),
            "optimizer_kwargs": {"eps": 1e-5, "fused": True},
        },
    )
    model.learn(1)
    first, began = model.num_timesteps, time.perf_counter()
    model.learn(config.train.steps - first, log_interval=None, reset_num_timesteps=False)
    print((model.num_timesteps - first) / (time.perf_counter() - began))


def _algorithm(settings: Any) -> Any:
    import tempfile

    from ray.tune.trainable import trainable

    trainable.DEFAULT_STORAGE_PATH = tempfile.mkdtemp()  # else in the home folder
    return settings.build_algo()


def rllib(config: Any) -> None:
    from ray.rllib.algorithms.ppo import PPOConfig
    from ray.rllib.connectors.env_to_module import MeanStdFilter

    algo, copies = config.algo, config.env.num_envs
    rollout = algo.rollout_steps * copies
    settings = PPOConfig().environment(config.env.id).debugging(seed=config.seed)
    settings.env_runners(num_env_runners=0, num_envs_per_env_runner=copies)
    settings.env_runners(env_to_module_connector=lambda *args, **kwargs: MeanStdFilter())
    settings.rl_module(model_config={"fcnet_hiddens": algo.hidden_sizes, "vf_share_layers": False})
    settings.training(
        lr=[
            [0, value_at(algo.learning_rate, 0)],
            [config.train.steps, value_at(algo.learning_rate, 1)],
        ],
        train_batch_size_per_learner=rollout,
        minibatch_size=algo.minibatch_size,
        num_epochs=algo.epochs,
        gamma=algo.gamma,
        lambda_=algo.gae_lambda,
        clip_param=algo.clip_range,
        vf_loss_coeff=algo.value_coefficient,
        vf_clip_param=np.inf,
        use_kl_loss=False,
        grad_clip=algo.max_grad_norm,
    )
    algorithm = _algorithm(settings)
    first = steps = algorithm.train()["num_env_steps_sampled_lifetime"]
    began = time.perf_counter()
    while steps < config.train.steps:
        steps = algorithm.train()["num_env_steps_sampled_lifetime"]
    print((steps - first) / (time.perf_counter() - began))


def rllib_defaults(config: Any) -> None:
    from ray.rllib.algorithms.ppo import PPOConfig

    algorithm = _algorithm(PPOConfig().environment("CartPole-v1").debugging(seed=config.seed))
    env = gym.make_vec("CartPole-v1", config.env.validation_cases, "sync")
    while True:
        algorithm.train()
        (observations, _), total = env.reset(seed=10**9), 0.0
        playing = np.ones(env.num_envs, bool)
        while playing.any():
            outputs = algorithm.get_module().forward_inference({"obs": torch.tensor(observations)})
            observations, rewards, ended, cut, _ = env.step(
                outputs["action_dist_inputs"].argmax(1).numpy()
            )
            total += rewards[playing].sum()
            playing &= ~(ended | cut)
        print(f"validation return {total / env.num_envs}", flush=True)


if __name__ == "__main__":
    name, seed, *words = sys.argv[1:]
    chosen = compose_config([f"seed={seed}", *words])
    if name != "rllib_defaults":  # as the framework does
        tune_process()
        torch.set_num_threads(1)
        torch.distributions.Distribution.set_default_validate_args(False)
    if name == "sb3":
        sb3(chosen)
    else:
        from orchestrator_rllib.cluster import connected

        with connected(None, cpus=3):
            {"rllib": rllib, "rllib_defaults": rllib_defaults}[name](chosen)
