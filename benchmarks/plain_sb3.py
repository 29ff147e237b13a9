"""Stable-Baselines3 with none of our code: python benchmarks/plain_sb3.py PLAN_AS_JSON

It trains once for each of the plan's seeds, and prints each final policy's mean test return.
"""

import json
import sys
from types import SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.vec_env import VecNormalize


def make_env(plan: Any) -> gym.Env[Any, Any]:
    env = gym.make(plan.env, **vars(plan.kwargs))
    if isinstance(env.action_space, gym.spaces.Box):
        env = gym.wrappers.RescaleAction(env, np.float32(-1), np.float32(1))
    return gym.wrappers.FlattenObservation(gym.wrappers.FrameStackObservation(env, plan.frames))


def arguments(plan: Any, action_space: gym.Space[Any]) -> dict[str, Any]:
    algo = plan.algo
    activation = {"tanh": torch.nn.Tanh, "relu": torch.nn.ReLU}[algo.activation]
    chosen = {
        "learning_rate": algo.learning_rate,
        "gamma": algo.gamma,
        "policy_kwargs": {"net_arch": algo.hidden_sizes, "activation_fn": activation},
    }
    if plan.name in ("ppo", "a2c"):
        chosen |= {
            "n_steps": algo.rollout_steps,
            "gae_lambda": algo.gae_lambda,
            "ent_coef": algo.entropy_coefficient,
            "vf_coef": algo.value_coefficient,
            "max_grad_norm": algo.max_grad_norm,
        }
    else:
        chosen |= {
            "buffer_size": algo.buffer_size,
            "batch_size": algo.batch_size,
            "learning_starts": algo.learning_starts,
            "train_freq": algo.rollout_steps,
            "gradient_steps": round(algo.updates_per_step * algo.rollout_steps * plan.copies),
        }
    if plan.name == "ppo":
        chosen |= {
            "batch_size": algo.minibatch_size,
            "n_epochs": algo.epochs,
            "clip_range": algo.clip_range,
        }
    if plan.name == "dqn":
        (_, first), (share, last) = algo.epsilon
        chosen |= {
            "exploration_initial_eps": first,
            "exploration_fraction": share,
            "exploration_final_eps": last,
            "target_update_interval": algo.target_update_every,
            "max_grad_norm": algo.max_grad_norm,
        }
    if plan.name == "sac":
        chosen |= {"tau": algo.tau, "ent_coef": f"auto_{algo.initial_temperature}"}
    if plan.name == "td3":
        zeros = np.zeros(action_space.shape or ())
        chosen |= {
            "tau": algo.tau,
            "action_noise": NormalActionNoise(zeros, zeros + algo.noise_sigma),
            "policy_delay": algo.policy_delay,
            "target_policy_noise": algo.target_noise,
            "target_noise_clip": algo.target_noise_clip,
        }
    return chosen


def trained_return(plan: Any, seed: int) -> float:
    copies = make_vec_env(lambda: make_env(plan), plan.copies)
    env = VecNormalize(copies, norm_reward=plan.normalize_reward, gamma=plan.algo.gamma)
    settings = arguments(plan, env.action_space)
    # Each copy is seeded with this plus its number, so the runs' seeds lie well apart.
    model = getattr(sb3, plan.name.upper())(
        "MlpPolicy", env, seed=1000 * seed, device="cpu", **settings
    )
    model.learn(plan.steps)
    tests = gym.vector.SyncVectorEnv([lambda: make_env(plan)] * len(plan.test_seeds))
    (observations, _), total = tests.reset(seed=plan.test_seeds), 0.0
    playing = np.ones(tests.num_envs, bool)
    while playing.any():
        actions, _ = model.predict(env.normalize_obs(observations), deterministic=True)
        observations, rewards, terminated, truncated, _ = tests.step(actions)
        total += rewards[playing].sum()
        playing &= ~(terminated | truncated)
    return float(total / tests.num_envs)


if __name__ == "__main__":
    torch.set_num_threads(1)
    given = json.loads(sys.argv[1], object_hook=lambda keys: SimpleNamespace(**keys))
    print(json.dumps([trained_return(given, seed) for seed in given.seeds]))
