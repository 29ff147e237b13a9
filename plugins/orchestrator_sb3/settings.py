"""Each `algo.*` key as an argument of Stable-Baselines3. Schedules are set by the trainer."""

import math
import warnings
from types import SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np
import sb3_contrib
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.torch_layers import NatureCNN

from orchestrator import (
    A2C,
    DQN,
    PPO,
    QRDQN,
    SAC,
    TD3,
    TQC,
    ActorCritic,
    Config,
    OffPolicy,
    Spaces,
    value_at,
)
from orchestrator.toolkit.backends import TORCH_ACTIVATIONS, allowed_choices
from orchestrator.toolkit.support import choose_device, locate, locate_subclass
from orchestrator_sb3.policies import Extractor, LstmPolicy, apply_masks, replace_actor


def library_class(config: Config) -> Any:
    if getattr(config.algo, "memory", None) == "lstm":
        return sb3_contrib.RecurrentPPO
    return getattr(
        sb3_contrib if isinstance(config.algo, QRDQN | TQC) else sb3, config.algo.name.upper()
    )


def model_class(config: Config) -> Any:
    base = library_class(config)
    if not (name := vars(config.backend)["algorithm_class"]):
        return base
    is_maskable = base is sb3.PPO and config.env.action_mask and not config.env.has_groups
    return locate_subclass(
        "backend.algorithm_class", name, base, *[sb3_contrib.MaskablePPO] * is_maskable
    )


def arguments(config: Config, spaces: Spaces) -> dict[str, Any]:
    algo, is_image = config.algo, len(spaces.input_shape) == 3
    network: dict[str, Any] = {
        "net_arch": list(algo.hidden_sizes),
        "activation_fn": getattr(torch.nn, TORCH_ACTIVATIONS[algo.activation]),
    }
    if algo.critic_hidden_sizes is not None:
        critic = "vf" if isinstance(algo, ActorCritic) else "qf"
        network["net_arch"] = {"pi": network["net_arch"], critic: list(algo.critic_hidden_sizes)}
    if algo.encoder or algo.actor or spaces.mask_size:
        network["features_extractor_class"] = Extractor
        network["features_extractor_kwargs"] = {"spaces": spaces, "encoder": algo.encoder}
    elif is_image:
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
        network["share_features_extractor"] = not (is_image or algo.encoder or algo.actor)
        if isinstance(spaces.action, gym.spaces.Box):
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
        if algo.memory == "lstm":
            has_own = model_class(config).policy_aliases is not library_class(config).policy_aliases
            settings["policy"] = "MlpLstmPolicy" if has_own else LstmPolicy
            network["lstm_hidden_size"] = algo.memory_size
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
        temperature = algo.initial_temperature
        settings |= {
            "tau": algo.tau,
            "ent_coef": f"auto_{temperature}" if algo.learn_temperature else temperature,
            "target_entropy": "auto" if algo.target_entropy is None else algo.target_entropy,
        }
    if isinstance(algo, QRDQN | TQC):
        network["n_quantiles"] = algo.quantiles
    if isinstance(algo, QRDQN):
        network["optimizer_class"] = torch.optim.Adam
        network["optimizer_kwargs"]["eps"] = 0.01 / algo.batch_size  # as in the paper
    if isinstance(algo, TQC):
        settings["top_quantiles_to_drop_per_net"] = algo.dropped_quantiles
    if isinstance(algo, TD3):
        settings |= {
            "tau": algo.tau,
            "policy_delay": algo.policy_delay,
            "target_policy_noise": algo.target_noise,
            "target_noise_clip": algo.target_noise_clip,
        }
    return settings


def with_options(config: Config, spaces: Spaces) -> dict[str, Any]:
    settings, options = arguments(config, spaces), _with_classes(config.backend.options)
    ours, theirs = settings["policy_kwargs"], options.pop("policy_kwargs", {})
    if isinstance(config.algo, A2C) and options.get("use_rms_prop", True) and theirs:
        # SB3 would choose this itself, and drop the user's arguments for it.
        rms_prop = {"alpha": 0.99, "eps": options.get("rms_prop_eps", 1e-5)}
        ours |= {"optimizer_class": torch.optim.RMSprop, "optimizer_kwargs": rms_prop}
    usual = ours.pop("optimizer_kwargs", {})
    optimizer = ({} if "optimizer_class" in theirs else usual) | theirs.get("optimizer_kwargs", {})
    ours |= theirs | ({"optimizer_kwargs": optimizer} if optimizer else {})
    return settings | options


def _with_classes(options: dict[str, Any]) -> dict[str, Any]:
    """An option that wants a class or a function takes its dotted name."""

    def value(key: str, given: Any) -> Any:
        if isinstance(given, dict):
            return _with_classes(given)
        is_name = isinstance(given, str) and str(key).endswith(("_class", "_cls", "_fn"))
        return locate(given) if is_name else given

    return {key: value(key, given) for key, given in options.items()}


def build_model(
    cls: Any,
    settings: dict[str, Any],
    copies: int,
    spaces: Spaces,
    actor: dict[str, Any] | None = None,
) -> Any:
    """Build the model without an env. Given one, SB3 may move an image's channel axis."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # They name SB3's arguments, not ours.
        model = type(
            cls.__name__,
            (_Exploring, cls, _placed(copies, spaces)),
            {"mask_size": spaces.mask_size},
        )(env=None, **settings)
    if actor:
        replace_actor(model.policy, spaces, actor)
    if spaces.mask_size:
        apply_masks(model.policy)
    return model


class _Exploring:
    """A mixin that replaces DQN's random actions with allowed ones where a mask forbids them."""

    mask_size: int

    def _sample_action(self: Any, *given: Any, **named: Any) -> Any:
        actions, stored = super()._sample_action(*given, **named)  # type: ignore[misc]
        if self.mask_size:
            masks = self._last_obs[:, -self.mask_size :] > 0
            others, _ = allowed_choices(masks, [self.mask_size], np.random.rand(len(masks), 1))
            actions = stored = np.where(
                masks[np.arange(len(masks)), actions], actions, others[:, 0]
            )
        return actions, stored


def _placed(copies: int, spaces: Spaces) -> type:
    """A base class that sets the spaces and the number of envs, as SB3 would from an env. It does
    so right after SB3's base is set up, so a subclass's `__init__` finds them."""

    class Placed(BaseAlgorithm):
        def __init__(self, *given: Any, **named: Any) -> None:
            super().__init__(*given, **named)
            self.n_envs = copies
            self.observation_space, self.action_space = spaces.observation, spaces.action
            # SB3's set-up needs only this much of an env. The core seeds the real one.
            stand_in: Any = SimpleNamespace(action_space=spaces.action, num_envs=copies)
            stand_in.seed = lambda seed: None
            self.env = stand_in

        def _update_current_progress_remaining(self, *_: Any, **__: Any) -> None:
            """Do nothing: SB3 would measure one rollout, and we set the whole run's progress."""

    return Placed
