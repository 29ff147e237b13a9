"""Each `algo.*` key as a setting of RLlib's config. Schedules are set by the trainer."""

import math
from typing import Any

from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.impala import IMPALAConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.core.rl_module import RLModuleSpec

from orchestrator import APPO, DQN, IMPALA, PPO, SAC, ActorCritic, Config, Spaces, value_at
from orchestrator.toolkit.workers import defined_in_script
from orchestrator_rllib import modules
from orchestrator_rllib.options import given_options
from orchestrator_rllib.recurrent import LONGEST_SEQUENCE, Recurrent
from orchestrator_rllib.sampling import Runner

_CLASSES = {
    "ppo": (PPOConfig, modules.ActorCritic),
    "impala": (IMPALAConfig, modules.ActorCritic),
    "appo": (APPOConfig, modules.ActorCriticWithTarget),
    "dqn": (DQNConfig, modules.QNetwork),
    "sac": (SACConfig, modules.SoftActorCritic),
}


def algorithm_config(config: Config, spaces: Spaces, workers: int) -> Any:
    algo = config.algo
    config_class, module_class = _CLASSES[algo.name]
    rate = value_at(algo.learning_rate, 0)
    settings: dict[str, Any] = {
        "env_config": {
            "config": config,
            "from_script": defined_in_script(config) if workers else {},
        },
        "observation_space": spaces.observation,
        "action_space": spaces.action,
        "normalize_actions": False,  # the core's env clips and scales them
        "clip_actions": False,
        "env_runner_cls": Runner,
        "num_env_runners": workers,
        "rollout_fragment_length": algo.rollout_steps,
        "restart_failed_env_runners": True,
        "delay_between_env_runner_restarts_s": 0,
        "num_learners": 0,
        "seed": config.seed,
        "log_gradients": False,
        "torch_skip_nan_gradients": True,  # Else RLlib hides NaN by setting it to zero.
        "gamma": algo.gamma,
        "lr": rate,
        "grad_clip_by": "global_norm",
    }
    if isinstance(algo, ActorCritic):
        settings |= {
            "train_batch_size_per_learner": algo.rollout_steps * config.env.num_envs,
            "entropy_coeff": value_at(algo.entropy_coefficient, 0),
            "vf_loss_coeff": algo.value_coefficient,
            "grad_clip": algo.max_grad_norm,
        }
    if isinstance(algo, PPO):
        settings |= {
            "lambda_": algo.gae_lambda,
            "clip_param": value_at(algo.clip_range, 0),
            "vf_clip_param": math.inf,
            "use_kl_loss": algo.kl_penalty_target is not None,
            "kl_target": algo.kl_penalty_target,
        }
    if isinstance(algo, IMPALA):
        # Its value loss is half the squared error, where PPO's and A2C's is the whole.
        settings["vf_loss_coeff"] = 2 * algo.value_coefficient
    if isinstance(algo, APPO):
        settings |= {
            "clip_param": value_at(algo.clip_range, 0),
            # With these, `target_network_update_freq` counts rollouts.
            "use_circular_buffer": False,
            "circular_buffer_num_batches": 1,
            "circular_buffer_iterations_per_batch": 1,
        }
    if isinstance(algo, DQN):
        settings |= {
            "target_network_update_freq": algo.target_update_every,
            "tau": 1.0,
            "grad_clip": algo.max_grad_norm,
            "double_q": False,
            "td_error_loss_fn": "huber",
        }
    if isinstance(algo, SAC):
        settings |= {
            "lr": None,
            "actor_lr": rate,
            "critic_lr": rate,
            "alpha_lr": rate,
            "tau": algo.tau,
            "initial_alpha": algo.initial_temperature,
            "target_entropy": "auto" if algo.target_entropy is None else algo.target_entropy,
        }
    built = config_class()
    for key, value in (settings | given_options(config)).items():
        getattr(built, key)  # a setting that RLlib has renamed must not pass unseen
        setattr(built, key, value)
    layers: dict[str, Any] = {"algo": algo, "spaces": spaces}
    layers["double_q"] = getattr(built, "double_q", False)
    if isinstance(algo, PPO) and algo.memory == "lstm":
        module_class, layers["max_seq_len"] = Recurrent, min(algo.rollout_steps, LONGEST_SEQUENCE)
    return built.rl_module(rl_module_spec=RLModuleSpec(module_class, model_config=layers))
