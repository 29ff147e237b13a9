"""Reads a saved SB3 model, and turns its settings into config overrides."""

import pickle
import warnings
from numbers import Real
from pathlib import Path
from typing import Any

import gymnasium as gym
import sb3_contrib
import stable_baselines3 as sb3
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.torch_layers import NatureCNN
from stable_baselines3.common.vec_env import VecNormalize

from orchestrator import UserError
from orchestrator.toolkit.backends import TORCH_ACTIVATIONS
from orchestrator.toolkit.support import as_override
from orchestrator_sb3.checks import OUR_KEYS

_CLASSES: dict[Any, str] = {
    sb3_contrib.RecurrentPPO: "ppo",
    sb3_contrib.MaskablePPO: "ppo",
    sb3.PPO: "ppo",
    sb3.A2C: "a2c",
    sb3.DQN: "dqn",
    sb3.SAC: "sac",
    sb3.TD3: "td3",
    sb3_contrib.QRDQN: "qrdqn",
    sb3_contrib.TQC: "tqc",
}
# Older models hold these as functions, which only the Python that saved them can call.
_UNREAD = {"lr_schedule": None, "exploration_schedule": None}
_UNUSED: dict[str, Any] = {
    "learning_rate": 0.0,
    "clip_range": 0.2,
    "buffer_size": 1,
    "replay_buffer_class": None,
    "replay_buffer_kwargs": {},
}
"""Stand-ins for what only training needs."""
_SAME_MEANING = (
    *("gamma", "vf_coef", "gae_lambda", "n_epochs", "target_kl", "buffer_size", "learning_starts"),
    *("policy_delay", "target_policy_noise", "target_noise_clip", "top_quantiles_to_drop_per_net"),
    *("max_grad_norm", "target_entropy"),
)
_SHAPING_OPTIONS = (
    *("use_expln", "full_std", "n_critics", "n_lstm_layers", "squash_output"),
    *("shared_lstm", "enable_critic_lstm"),
)


def load_model(path: Path) -> tuple[Any, dict[str, Any]]:
    """The model, and its attributes as they were saved."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            saved: Any = load_from_zip_file(path, custom_objects=_UNREAD, device="cpu")[0]
            return _class_of(saved).load(
                path, device="cpu", custom_objects=_UNUSED | _UNREAD
            ), saved
    except UserError:
        raise
    except Exception as error:
        raise UserError(
            f"model={path} cannot be loaded ({type(error).__name__}: {error}). It must be a file "
            "from SB3's `model.save`, and any class of your own in it must be importable."
        ) from error


def _class_of(saved: dict[str, Any]) -> Any:
    policy = saved["policy_class"]
    for cls in _CLASSES:
        base = MaskableActorCriticPolicy if cls is sb3_contrib.MaskablePPO else None
        base = base or cls.policy_aliases.get("MlpPolicy") or cls.policy_aliases["MlpLstmPolicy"]
        is_other = (cls is sb3.PPO and "n_epochs" not in saved) or "cg_damping" in saved
        if issubclass(policy, base) and not is_other:
            return cls
    known = ", ".join(cls.__name__ for cls in _CLASSES)
    raise UserError(f"The model is of another algorithm than those that can be imported: {known}.")


def load_normalizer(path: Path) -> Any:
    try:
        normalizer = pickle.loads(path.read_bytes())
    except Exception as error:
        raise UserError(f"normalizer={path} cannot be loaded ({error!r}).") from error
    if not isinstance(normalizer, VecNormalize):
        raise UserError(f"normalizer={path} must be a file from `VecNormalize.save`.")
    if normalizer.norm_obs and normalizer.clip_obs != 10:
        raise UserError(
            f"normalizer={path} has clip_obs={normalizer.clip_obs:g}. A stored policy clips at 10, "
            "so it would act otherwise."
        )
    return normalizer


def algorithm_of(model: Any) -> str:
    return _CLASSES[type(model)]


def words_for(model: Any, saved: dict[str, Any], normalizer: Any, names_encoder: bool) -> list[str]:
    values = _training(model, saved) | _network(model)
    if names_encoder and (encoder := _encoder(model)):
        values["algo.encoder"] = encoder
    if normalizer:
        values["env.wrappers.normalize_observation"] = normalizer.norm_obs
        values["env.wrappers.normalize_reward"] = normalizer.norm_reward
    return [f"{key}={as_override(value)}" for key, value in values.items()]


def _training(model: Any, saved: dict[str, Any]) -> dict[str, Any]:
    """The model's training settings. One that was saved as a function keeps our default."""
    values = {OUR_KEYS[key]: saved.get(key) for key in (*_SAME_MEANING, "learning_rate")}
    values |= {"train.steps": max(1, model.num_timesteps), "env.num_envs": saved["n_envs"]}
    values["seed"], algo = saved["seed"], algorithm_of(model)
    if algo in ("ppo", "a2c"):
        values |= {"algo.rollout_steps": model.n_steps, "algo.entropy_coefficient": model.ent_coef}
        values["algo.minibatch_size"] = saved.get("batch_size")
        values["algo.clip_range"] = _constant(saved.get("clip_range"))
        values["backend.options.clip_range_vf"] = _constant(saved.get("clip_range_vf"))
        if model.normalize_advantage != (algo == "ppo"):
            values["backend.options.normalize_advantage"] = model.normalize_advantage
    else:
        values["algo.batch_size"], (count, unit) = model.batch_size, model.train_freq
        if unit.value == "step":
            steps, updates = count * saved["n_envs"], model.gradient_steps
            values["algo.rollout_steps"] = count
            values["algo.updates_per_step"] = updates / steps if updates > 0 else 1
        if algo in ("dqn", "qrdqn"):
            values["algo.target_update_every"] = model.target_update_interval
            values["algo.epsilon"] = model.exploration_final_eps
        else:
            values["algo.tau"] = model.tau
        if model.n_steps > 1:
            values["backend.options.n_steps"] = model.n_steps
        if isinstance(temperature := saved.get("ent_coef"), Real):
            values |= {"algo.initial_temperature": temperature, "algo.learn_temperature": False}
        elif temperature:  # "auto" starts at 1, and "auto_0.1" at 0.1.
            values["algo.initial_temperature"] = float(temperature.partition("_")[2] or 1)
    return {
        k: x if isinstance(x, int) else float(x) for k, x in values.items() if isinstance(x, Real)
    }


def _constant(schedule: Any) -> float | None:
    """The number that SB3 has wrapped in a schedule, or None for any other schedule."""
    return getattr(getattr(schedule, "value_schedule", None), "val", None)


def _network(model: Any) -> dict[str, Any]:
    policy, values = model.policy, dict[str, Any]()
    activations = {name: ours for ours, name in TORCH_ACTIVATIONS.items()}
    if (name := policy.activation_fn.__name__) not in activations:
        raise UserError(f"The model's activation is {name}. Ours are {', '.join(activations)}.")
    sizes = policy.net_arch if isinstance(policy.net_arch, dict) else {"pi": policy.net_arch}
    values |= {"algo.activation": activations[name], "algo.hidden_sizes": sizes.get("pi", [])}
    if isinstance(policy.net_arch, dict) and (
        own := sizes.get("vf", sizes.get("qf", []))
    ) != sizes.get("pi", []):
        values["algo.critic_hidden_sizes"] = own
    if lstm := getattr(policy, "lstm_actor", None):
        values |= {"algo.memory": "lstm", "algo.memory_size": lstm.hidden_size}
    if isinstance(model, sb3_contrib.MaskablePPO):
        values["env.action_mask"] = True
    if algorithm_of(model) in ("qrdqn", "tqc"):
        values["algo.quantiles"] = getattr(policy, "critic", policy).n_quantiles
    if model.use_sde:
        values["backend.options"] = {"use_sde": True, "sde_sample_freq": model.sde_sample_freq}
    for key in model.policy_kwargs.keys() & {*_SHAPING_OPTIONS}:
        values[f"backend.options.policy_kwargs.{key}"] = model.policy_kwargs[key]
    return values


def _encoder(model: Any) -> dict[str, Any] | None:
    """The model's `algo.encoder`, or None if our default network is the same."""
    cls, keys = model.policy.features_extractor_class, model.policy.features_extractor_kwargs
    space = model.observation_space
    parts = space.values() if isinstance(space, gym.spaces.Dict) else [space]
    is_sb3s = cls.__module__.startswith("stable_baselines3.")
    if is_sb3s and all(len(part.shape or ()) < 2 for part in parts):
        return None
    if cls is NatureCNN and is_image_space(space) and not keys:
        return None
    try:
        as_override(keys)
    except TypeError:
        keys = None
    if keys is None or cls.__module__ == "__main__":
        raise UserError(
            f"The model's features extractor, {cls.__name__}, was defined in a script or takes "
            "objects, so a config cannot name it. Put it into a module, and add "
            f"'algo.encoder={{_target_:my_nets.{cls.__name__}}}' with its keys."
        )
    return {"_target_": f"{cls.__module__}.{cls.__name__}", **keys}
