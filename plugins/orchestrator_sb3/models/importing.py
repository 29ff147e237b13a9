"""`import`: a run from a model that plain SB3 saved."""

import logging
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from orchestrator import GROUP, Config, Policy, UserError
from orchestrator.toolkit.backends import Moments, TrainingEnv
from orchestrator.toolkit.envs import sample_group
from orchestrator.toolkit.networks import encoder_space
from orchestrator.toolkit.verbs import (
    Options,
    command,
    compose_config,
    import_policy,
    read_options,
)
from orchestrator_sb3.model import Model
from orchestrator_sb3.models import conversion, reading

log = logging.getLogger(__name__)


@dataclass
class ImportOptions(Options):
    model: Path | None = None
    normalizer: Path | None = None
    name: str | None = None


def main(words: Sequence[str]) -> int:
    options, words = read_options(ImportOptions, words, passes=lambda key: True)
    given = dict(word.lstrip("+").partition("=")[::2] for word in words)
    if not options.model or not given.keys() & {"env", "env.id"}:
        raise UserError("Name the model and its env, as in: import model=ppo.zip env.id=Ant-v5")
    for key, path in (("model", options.model), ("normalizer", options.normalizer)):
        if path and not path.is_file():
            raise UserError(f"{key}={path}: there is no such file.")
    if compose_config(words).env.has_groups or given.get("backend", "sb3") != "sb3":
        raise UserError("A model is imported on backend=sb3, for an env with one agent.")
    files = " and ".join(path.name for path in (options.model, options.normalizer) if path)
    log.warning("This unpickles %s, which runs any code there. Import only what you trust.", files)
    model, saved = reading.load_model(options.model)
    normalizer = options.normalizer and reading.load_normalizer(options.normalizer)
    if given.get("algo", algo := reading.algorithm_of(model)) != algo:
        raise UserError(f"algo={given['algo']}, but this is a model of algo={algo}. Write that.")
    if not normalizer and algo in ("ppo", "a2c") and saved.get("_last_original_obs") is not None:
        log.warning(
            "The model was trained under VecNormalize. Unless that normalised rewards only, its "
            "scores here are wrong without normalizer=FILE.pkl."
        )
    read = reading.words_for(model, saved, normalizer, "algo.encoder" not in given)
    config = compose_config(["preset=none", f"algo={algo}", *read, *words])
    run = import_policy(
        config, lambda: _policy(config, model, normalizer), options.output_dir, options.name, files
    )
    tuning = f"config={run.folder / 'config.yaml'} train.init_from={run.name} train.steps=100000"
    print(f"  {command(tuning, run.output_dir)}")
    return 0


def _policy(config: Config, model: Any, normalizer: Any) -> Policy:
    group, seen = sample_group(config.env, GROUP, conversion.STEPS)
    frames, space = config.env.wrappers.frame_stack, group.observation_space
    theirs = _shapes(model.observation_space), model.action_space
    if theirs != (ours := (_shapes(encoder_space(space, frames)), group.action_space)):
        raise UserError(
            f"The model maps observations of shape {theirs[0]} to {theirs[1]}, and this env needs "
            f"{ours[0]} to {ours[1]}. Name the env that it was trained on, with its wrappers, such "
            "as env.wrappers.frame_stack=4 or preset=atari."
        )
    if frames > 1:
        log.warning(
            "Here an episode's stack begins with its first frame repeated, where VecFrameStack "
            "begins with zeros, so its first %s actions may differ.",
            frames - 1,
        )
    with closing(TrainingEnv(config, copies=1)) as env:
        converted = Model(config, env.spaces, 1, None)
        if not conversion.copy_weights(model, converted.sb3):
            raise UserError("The model has layers that algo.encoder and algo.* cannot describe.")
        conversion.rescale_actions(converted.sb3, group.action_space, to_env_units=False)
        if normalizer:
            env.statistics = _statistics(normalizer, space, env.spaces.input_shape)
        policy = env.policy(converted.network())
    if (count := conversion.count_differences(policy, model, normalizer, space, seen)) > 1:
        raise UserError(
            f"The converted policy acts otherwise than the model for {count} of {len(seen)} "
            "observations, so it is not imported. The model may have a policy class of its own, or "
            "normalize_images=False."
        )
    return policy


def _shapes(space: Any) -> Any:
    return {key: part.shape for key, part in space.items()} if space.shape is None else space.shape


def _statistics(normalizer: Any, space: Any, shape: tuple[int, ...]) -> Any:
    of_observations = of_returns = None
    if normalizer.norm_reward:
        own = normalizer.ret_rms
        of_returns = Moments(float(own.count), np.asarray(own.mean), np.asarray(own.var))
    if normalizer.norm_obs:
        keys, given = conversion.normalised_parts(space), normalizer.obs_rms
        given = given if isinstance(given, dict) else {None: given}
        size = sum(own.mean.size for own in given.values())
        if keys is None or set(keys) != set(given) or np.prod(shape) % size:
            raise UserError(
                "The normalizer must be of this env's observations, and normalise all of them. "
                "They may hold no picture and no discrete value."
            )
        # If the normalizer came before the frame stack, repeat its statistics for each frame.
        mean, variance = (
            np.resize(np.concatenate([getattr(given[key], name).ravel() for key in keys]), shape)
            for name in ("mean", "var")
        )
        count = float(next(iter(given.values())).count)
        of_observations = Moments(count, mean, variance + normalizer.epsilon - 1e-8)
    return of_observations, of_returns
