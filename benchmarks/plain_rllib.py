"""RLlib with none of our code: python benchmarks/plain_rllib.py PLAN_AS_JSON

It trains once for each of the plan's seeds, and prints each final policy's mean test return.
"""

import json
import os
import sys
import tempfile
from types import SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np
import torch

# Ray reads these on import. They keep it on loopback, and from reporting its use.
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"

import ray
from ray._private.node import Node
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.tune.registry import get_trainable_cls, register_env
from ray.tune.trainable import trainable


def start_ray() -> None:
    # The API server would ask the cloud metadata addresses which cloud it is on.
    if not hasattr(Node, "start_api_server"):
        sys.exit("This Ray starts its API server in a way that cannot be switched off.")
    Node.start_api_server = lambda *args, **kwargs: None
    ray.init(address="local", include_dashboard=False, num_cpus=1, object_store_memory=2**28)


def make_env(plan: Any) -> gym.Env[Any, Any]:
    env = gym.make(plan.env, **vars(plan.kwargs))
    if isinstance(env.action_space, gym.spaces.Box):
        env = gym.wrappers.RescaleAction(env, np.float32(-1), np.float32(1))
    return gym.wrappers.FlattenObservation(gym.wrappers.FrameStackObservation(env, plan.frames))


def training_settings(plan: Any) -> dict[str, Any]:
    algo = plan.algo
    chosen = {"gamma": algo.gamma, "lr": algo.learning_rate}
    if plan.name in ("ppo", "impala", "appo"):
        chosen |= {
            "train_batch_size_per_learner": algo.rollout_steps * plan.copies,
            "entropy_coeff": algo.entropy_coefficient,
            # The V-trace value loss is half the squared error, and PPO's is the whole.
            "vf_loss_coeff": algo.value_coefficient * (1 if plan.name == "ppo" else 2),
            "grad_clip": algo.max_grad_norm,
        }
    else:
        chosen |= {
            "train_batch_size_per_learner": algo.batch_size,
            "replay_buffer_config": {"type": "EpisodeReplayBuffer", "capacity": algo.buffer_size},
            "num_steps_sampled_before_learning_starts": algo.learning_starts,
            "training_intensity": algo.updates_per_step * algo.batch_size,
        }
    if plan.name == "ppo":
        chosen |= {
            "minibatch_size": algo.minibatch_size,
            "num_epochs": algo.epochs,
            "lambda_": algo.gae_lambda,
            "clip_param": algo.clip_range,
            "vf_clip_param": np.inf,
            "use_kl_loss": False,
        }
    if plan.name == "appo":
        chosen |= {
            "clip_param": algo.clip_range,
            "circular_buffer_num_batches": 1,
            "circular_buffer_iterations_per_batch": algo.epochs,
        }
    if plan.name == "dqn":
        chosen |= {
            "epsilon": [[round(share * plan.steps), value] for share, value in algo.epsilon],
            "target_network_update_freq": algo.target_update_every,
            "grad_clip": algo.max_grad_norm,
            "double_q": False,
            "dueling": False,
        }
    if plan.name == "sac":
        chosen |= dict.fromkeys(("actor_lr", "critic_lr", "alpha_lr"), algo.learning_rate)
        chosen |= {"lr": None, "tau": algo.tau, "initial_alpha": algo.initial_temperature}
    return chosen


def build(plan: Any, seed: int) -> Any:
    config = get_trainable_cls(plan.name.upper()).get_default_config()
    # Each copy is seeded with this plus its number, so the runs' seeds lie well apart.
    config.environment("planned").debugging(seed=1000 * seed).learners(num_learners=0)
    config.env_runners(
        num_env_runners=0,
        num_envs_per_env_runner=plan.copies,
        rollout_fragment_length=plan.algo.rollout_steps,
        env_to_module_connector=lambda *args, **kwargs: MeanStdFilter(),
    )
    layers = {"fcnet_hiddens": plan.algo.hidden_sizes, "fcnet_activation": plan.algo.activation}
    # SAC's critic encodes the observation and the action apart. This is the least that joins them.
    layers |= {"fusionnet_hiddens": [], "fusionnet_activation": plan.algo.activation}
    config.rl_module(model_config=layers | {"head_fcnet_hiddens": [], "vf_share_layers": False})
    config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=256)
    return config.training(**training_settings(plan)).build_algo()


@torch.no_grad()
def best_actions(plan: Any, module: Any, observations: Any) -> Any:
    outputs = module.forward_inference({"obs": torch.tensor(observations, dtype=torch.float32)})
    if plan.name == "dqn":
        return outputs["actions"].numpy()
    inputs = outputs["action_dist_inputs"]
    return (inputs.chunk(2, -1)[0].tanh() if plan.name == "sac" else inputs.argmax(1)).numpy()


def trained_return(plan: Any, seed: int) -> float:
    algorithm = build(plan, seed)
    while algorithm.train()["num_env_steps_sampled_lifetime"] < plan.steps:
        pass
    (connector,) = algorithm.env_runner._env_to_module[MeanStdFilter]
    normalise, module = connector._filters[None], algorithm.get_module()
    tests = gym.vector.SyncVectorEnv([lambda: make_env(plan)] * len(plan.test_seeds))
    (observations, _), total = tests.reset(seed=plan.test_seeds), 0.0
    playing = np.ones(tests.num_envs, bool)
    while playing.any():
        inputs = np.array([normalise(row, update=False) for row in observations])
        observations, rewards, terminated, truncated, _ = tests.step(
            best_actions(plan, module, inputs)
        )
        total += rewards[playing].sum()
        playing &= ~(terminated | truncated)
    algorithm.stop()
    return float(total / tests.num_envs)


if __name__ == "__main__":
    torch.set_num_threads(1)
    given = json.loads(sys.argv[1], object_hook=lambda keys: SimpleNamespace(**keys))
    with tempfile.TemporaryDirectory() as logs:
        trainable.DEFAULT_STORAGE_PATH = logs  # else in the home folder
        start_ray()
        try:
            register_env("planned", lambda _: make_env(given))
            returns = [trained_return(given, seed) for seed in given.seeds]
        finally:
            ray.shutdown()
    print(json.dumps(returns))
