"""`export out=FILE.zip`: a stored policy as a model of plain SB3."""

import io
import pickle
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor, NatureCNN
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from orchestrator import DQN, Config, Group, Policy, Spaces, UserError, value_at
from orchestrator.toolkit.backends import training_spaces
from orchestrator.toolkit.envs import sample_group
from orchestrator.toolkit.networks import CombinedCnn, encoder_space
from orchestrator.toolkit.support import locate, write_atomically
from orchestrator_sb3.backend import StableBaselines3
from orchestrator_sb3.model import Model
from orchestrator_sb3.models import conversion
from orchestrator_sb3.settings import build_model, library_class, with_options


def export_model(config: Config, name: str, policy: Policy, step: int, out: Path) -> None:
    config = _for_plain_sb3(config.for_group(name))
    cls = _plain_class(config, policy)
    group, seen = sample_group(config.env, name, conversion.STEPS)
    spaces = training_spaces(config.env, group.observation_space, group.action_space)
    model = _plain_model(cls, config, spaces, group)
    normalizer = _normalizer(config, policy, group)
    if not conversion.copy_weights(Model(config, spaces, 1, policy.network).sb3, model):
        raise _refusal("it gives a CNN only to pictures of uint8 with three axes")
    conversion.rescale_actions(model, group.action_space, to_env_units=True)
    model.num_timesteps = step
    model.save(content := io.BytesIO())
    loaded = cls.load(io.BytesIO(content.getvalue()), device="cpu")
    if conversion.count_differences(policy, loaded, normalizer, group.observation_space, seen) > 1:
        raise _refusal(
            "it arranges or scales these observations otherwise, and would act otherwise"
        )
    write_atomically(out, content.getvalue())
    print(f"Wrote {out}. On {len(seen)} observations of the env it acts as the policy does.\n")
    print(f"  from {cls.__module__.partition('.')[0]} import {cls.__name__}")
    print(f"  model = {cls.__name__}.load({str(out)!r})")
    if (frames := policy.preprocessing.frame_stack) > 1:
        print(f"  env = VecFrameStack(env, {frames})  # It begins with zeros; we repeat the first.")
    if normalizer:
        write_atomically(beside := out.with_suffix(".vecnormalize.pkl"), pickle.dumps(normalizer))
        print(f"  env = VecNormalize.load({str(beside)!r}, env)")
        if normalizer.norm_obs:
            print("\nThe model takes normalised observations, so it needs that second file.")


def _refusal(reason: str) -> UserError:
    return UserError(f"SB3 cannot hold this policy, since {reason}. Export it as .onnx.")


def _for_plain_sb3(config: Config) -> Config:
    """The config without the user's classes, so that the exported model loads without them."""

    def plain(options: dict[str, Any]) -> dict[str, Any]:
        return {
            key: plain(value) if isinstance(value, dict) else value
            for key, value in options.items()
            if key.startswith(("use_", "sde_", "policy_kwargs", "n_critics", "n_lstm_", "full_std"))
        }

    if config.algo.name not in StableBaselines3.algorithms:
        raise _refusal(f"it has no algo={config.algo.name}")
    is_ours = isinstance(config.backend, StableBaselines3)
    backend = StableBaselines3(options=plain(config.backend.options) if is_ours else {})
    return replace(config, backend=backend, device="cpu")


def _plain_class(config: Config, policy: Policy) -> Any:
    if config.algo.actor:
        raise _refusal("its policies have no place for algo.actor")
    cls = library_class(config)
    if not policy.action_layout.get("masked"):
        return cls
    if cls is not PPO:
        raise _refusal(f"its {cls.__name__} takes no action masks")
    return MaskablePPO


def _plain_model(cls: Any, config: Config, spaces: Spaces, group: Group) -> Any:
    space = encoder_space(group.observation_space, config.env.wrappers.frame_stack)
    parts = space.values() if isinstance(space, gym.spaces.Dict) else [space]
    if any(isinstance(part, gym.spaces.Dict | gym.spaces.Tuple) for part in parts):
        raise _refusal("it takes no Tuple observation, and no Dict inside a Dict")
    if any(np.any(getattr(part, "start", 0)) for part in (*parts, group.action_space)):
        raise _refusal("its discrete spaces must start at 0")
    settings, is_dict = with_options(config, spaces), isinstance(space, gym.spaces.Dict)
    keys = dict(config.algo.encoder or {})
    extractor: Any
    if keys:
        extractor = locate(keys.pop("_target_"))
        extractor = CombinedExtractor if extractor is CombinedCnn else extractor
    elif is_dict:
        extractor = CombinedExtractor
    else:
        extractor = (
            NatureCNN
            if len(spaces.input_shape) == 3 and is_image_space(space)
            else FlattenExtractor
        )
    network = settings["policy_kwargs"]
    network |= {"features_extractor_class": extractor, "features_extractor_kwargs": keys}
    network.pop("normalize_images", None)
    kind = "MultiInput" if is_dict else "Cnn" if extractor is NatureCNN else "Mlp"
    settings["policy"] = f"{kind}{'Lstm' * ('lstm_hidden_size' in network)}Policy"
    if isinstance(config.algo, DQN):
        last = value_at(config.algo.epsilon, 1)
        settings |= {"exploration_initial_eps": last, "exploration_final_eps": last}
    own: Any = space
    try:
        return build_model(cls, settings, config.env.num_envs, Spaces(own, group.action_space))
    except Exception as error:
        raise _refusal(f"it refuses its spaces with {error!r}") from error


def _normalizer(config: Config, policy: Policy, group: Group) -> Any:
    moments, of_returns = policy.preprocessing.moments, policy.reward_moments
    if moments is None and of_returns is None:
        return None
    frames, env = policy.preprocessing.frame_stack, gym.Env[Any, Any]()
    space: Any = encoder_space(group.observation_space, frames)
    env.observation_space, env.action_space = space, group.action_space
    sizes = conversion.normalised_parts(space)
    if moments and sizes is None:
        raise _refusal("its VecNormalize treats pictures and discrete values otherwise")
    normalizer: Any = VecNormalize(
        DummyVecEnv([lambda: env]), False, bool(moments), bool(of_returns), gamma=config.algo.gamma
    )
    start = 0
    for key, size in sizes.items() if moments and sizes else ():
        assert moments
        own, columns = (
            normalizer.obs_rms[key] if key else normalizer.obs_rms,
            np.s_[start : start + size],
        )
        own.mean, own.var = (
            x.ravel()[columns].reshape(own.mean.shape) for x in (moments.mean, moments.variance)
        )
        own.count, start = moments.count, start + size
    if of_returns:
        own = normalizer.ret_rms
        own.mean, own.var, own.count = of_returns.mean, of_returns.variance, of_returns.count
    return normalizer
