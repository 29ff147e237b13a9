"""Each `algo.*` key as an argument of Stable-Baselines3. Schedules are set by the trainer."""

import inspect
import math
import warnings
from types import SimpleNamespace
from typing import Any

import stable_baselines3 as sb3
import torch
from stable_baselines3.common.torch_layers import NatureCNN

from orchestrator import (
    A2C,
    DQN,
    PPO,
    SAC,
    TD3,
    ActorCritic,
    Config,
    OffPolicy,
    Spaces,
    UserError,
    value_at,
)
from orchestrator.toolkit.backends import TORCH_ACTIVATIONS
from orchestrator.toolkit.support import choose_device, unknown

# A saved policy could not express these, or the core does their job.
_RESERVED = {"env", "use_sde", "action_noise", "tensorboard_log", "_init_setup_model"}
_RESERVED |= {"squash_output", "features_extractor_class", "share_features_extractor"}
_RESERVED |= {"normalize_images", "optimize_memory_usage"}


def model_class(config: Config) -> Any:
    return getattr(sb3, config.algo.name.upper())


def arguments(config: Config, spaces: Spaces) -> dict[str, Any]:
    algo, is_image = config.algo, len(spaces.observation.shape) == 3
    network: dict[str, Any] = {
        "net_arch": list(algo.hidden_sizes),
        "activation_fn": getattr(torch.nn, TORCH_ACTIVATIONS[algo.activation]),
    }
    if is_image:
        network["features_extractor_class"] = NatureCNN
        if spaces.observation.dtype != "uint8":
            network["normalize_images"] = False
            network["features_extractor_kwargs"] = {"normalized_image": True}
    if not isinstance(algo, A2C):  # A2C keeps SB3's RMSprop.
        network["optimizer_kwargs"] = {
            "eps": 1e-5 if isinstance(algo, PPO) else 1e-8,
            "fused": True,
        }
    settings: dict[str, Any] = {
        "policy": "CnnPolicy" if is_image else "MlpPolicy",
        "policy_kwargs": network,
        "learning_rate": value_at(algo.learning_rate, 0),
        "gamma": algo.gamma,
        "seed": config.seed,
        "device": choose_device(config, spaces, torch.cuda.is_available),
    }
    if isinstance(algo, ActorCritic):
        network["share_features_extractor"] = not is_image
        network["log_std_init"] = math.log(algo.initial_std)
        settings |= {
            "n_steps": algo.rollout_steps,
            "ent_coef": value_at(algo.entropy_coefficient, 0),
            "vf_coef": algo.value_coefficient,
            "max_grad_norm": algo.max_grad_norm,
        }
    if isinstance(algo, PPO | A2C):
        settings["gae_lambda"] = algo.gae_lambda
    if isinstance(algo, PPO):
        settings |= {
            "batch_size": min(algo.minibatch_size, algo.rollout_steps * config.env.num_envs),
            "n_epochs": algo.epochs,
            "clip_range": value_at(algo.clip_range, 0),
            "target_kl": algo.kl_stop,
        }
    if isinstance(algo, OffPolicy):
        settings |= {
            "buffer_size": algo.buffer_size,
            "batch_size": algo.batch_size,
            "learning_starts": algo.learning_starts,
            "train_freq": algo.rollout_steps,
            "gradient_steps": algo.updates_for(algo.rollout_steps * config.env.num_envs),
        }
    if isinstance(algo, DQN):
        settings |= {
            "target_update_interval": algo.target_update_every,
            "tau": 1.0,
            "max_grad_norm": algo.max_grad_norm,
        }
        for key in ("exploration_initial_eps", "exploration_final_eps", "exploration_fraction"):
            settings[key] = 1.0
    if isinstance(algo, SAC):
        settings |= {
            "tau": algo.tau,
            "ent_coef": f"auto_{algo.initial_temperature}",
            "target_entropy": "auto" if algo.target_entropy is None else algo.target_entropy,
        }
    if isinstance(algo, TD3):
        settings |= {
            "tau": algo.tau,
            "policy_delay": algo.policy_delay,
            "target_policy_noise": algo.target_noise,
            "target_noise_clip": algo.target_noise_clip,
        }
    return settings


def with_options(config: Config, spaces: Spaces) -> dict[str, Any]:
    settings, options = arguments(config, spaces), dict(config.backend.options)
    settings["policy_kwargs"] |= options.pop("policy_kwargs", {})
    return settings | options


def check_options(config: Config, spaces: Spaces) -> None:
    ours, options, cls = arguments(config, spaces), config.backend.options, model_class(config)
    network = options.get("policy_kwargs", {})
    if not isinstance(network, dict):
        raise UserError("backend.options.policy_kwargs is a section. Set one of its keys.")
    own = {key: value for key, value in options.items() if key != "policy_kwargs"}
    for prefix, given, taken, target in (
        ("backend.options.", own, ours, cls),
        (
            "backend.options.policy_kwargs.",
            network,
            ours["policy_kwargs"],
            cls.policy_aliases[ours["policy"]],
        ),
    ):
        free = set(inspect.signature(target).parameters) - set(taken) - _RESERVED
        for key in given:
            if key in taken or key in _RESERVED:
                raise UserError(
                    f"{prefix}{key} is set from the algo.* keys, or a saved policy could not hold "
                    "it. Leave it out; --cfg job lists the keys."
                )
            if key not in free:
                raise unknown("key", prefix + key, (prefix + name for name in free))
    try:
        build_model(with_options(config, spaces), config, spaces)
    except Exception as error:
        raise UserError(f"backend.options={options}: SB3 refuses this with {error!r}.") from error


def build_model(settings: dict[str, Any], config: Config, spaces: Spaces) -> Any:
    """Without an env: given one, SB3 guesses where an image's channels are, and may move them."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # They name SB3's arguments, not ours.
        model = model_class(config)(env=None, _init_setup_model=False, **settings)
        model.n_envs = config.env.num_envs
        model.observation_space, model.action_space = spaces.observation, spaces.action
        # SB3's set-up needs only this much of an env. The core seeds the real one.
        model.env = SimpleNamespace(action_space=spaces.action, seed=lambda seed: None)
        model._setup_model()
    return model
