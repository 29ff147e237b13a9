"""Everything that can be refused before a run is created."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from orchestrator.config import plugins
from orchestrator.config.compose import component, compose_config
from orchestrator.policy.policy import GROUP
from orchestrator.roles.algorithms import (
    DQN,
    NESTED_IMAGE_ENCODER,
    QRDQN,
    ActorCritic,
    Algorithm,
    OffPolicy,
)
from orchestrator.roles.backend import OPTIONAL_KEYS, Backend, Config
from orchestrator.roles.trainer import Spaces
from orchestrator.support.errors import UserError
from orchestrator.support.installed import require
from orchestrator.support.machine import gigabytes, memory_limit
from orchestrator.support.names import locate
from orchestrator.support.typed import TARGET, Tree, as_text

log = logging.getLogger(__name__)


def support() -> dict[str, type[Backend]]:
    """Each installed backend's class, by its name."""
    names = plugins.catalogue()["backend"]
    return {name: locate(component("backend", name)[TARGET]) for name in names}


def new_config(words: Sequence[str], stored: Tree | None, output_dir: Path, job: int = 0) -> Config:
    """Compose a new run's config.

    The network settings of `init_from` override a preset's, and the user's words override both.
    """
    config = compose_config(words, stored, job)
    # Presets set a task's `shaping_keys`, so inherit those from a group's own source too.
    of_groups = [config.group(name).init_from for name in config.groups if config.env.shaping_keys]
    if not (source := config.train.init_from or next(filter(None, of_groups), None)):
        return config
    from orchestrator.training.warm_start import inherited_words

    if not (inherited := inherited_words(config, source, words, output_dir)):
        return config
    log.info("From %sinit_from: %s", "train." * bool(config.train.init_from), " ".join(inherited))
    return compose_config([*inherited, *words], stored, job)


def preflight(config: Config, output_dir: Path | None = None, is_local: bool = True) -> None:
    """`output_dir` is given for a new run, whose `train.init_from` is looked for there.

    A run that is not for this machine is not held to its memory and devices.
    """
    if config.algo.name not in config.backend.algorithms:
        raise _impossible(config, None)
    for name in (GROUP, *config.groups):
        _check_keys(config.for_group(name))
    if config.train.tensorboard:
        require("tensorboardX", "tensorboard", "train.tensorboard")
    plugins.manager().hook.orchestrator_check(config=config)
    from orchestrator.training import env_trial

    groups, spaces = env_trial.try_env(config)
    if output_dir:
        _choose_encoders(config, spaces)
    for name, group in groups.items():
        if not config.group(name).frozen:
            _check_learner(config.for_group(name), spaces[name], group.slots, is_local)
    if output_dir and any(map(config.source_of, spaces)):
        from orchestrator.training.warm_start import settle_sources

        settle_sources(config, spaces, output_dir)


def _check_keys(config: Config) -> None:
    for key, neutral in OPTIONAL_KEYS.items():
        section, _, name = key.partition(".")
        value = getattr(getattr(config, section), name, neutral)
        if value != neutral and key not in config.backend.optional_keys:
            able = [f"backend={name}" for name, x in support().items() if key in x.optional_keys]
            raise UserError(
                f"{key}={as_text(value)}: this backend cannot honour it. Use {' or '.join(able)}."
            )
    if isinstance(config.algo, DQN) and config.algo.critic_hidden_sizes is not None:
        raise UserError(
            f"algo.critic_hidden_sizes: algo={config.algo.name} has one network. Set "
            "algo.hidden_sizes."
        )


def _check_actor(algo: Algorithm) -> None:
    is_plain = isinstance(algo, ActorCritic | DQN) and not isinstance(algo, QRDQN)
    if algo.actor and (not is_plain or getattr(algo, "memory", "none") != "none"):
        raise UserError(
            f"algo.actor gives one value for each action and keeps no memory, which does not fit "
            f"these settings of algo={algo.name}. Use algo=ppo or dqn without algo.memory, or name "
            "the module in algo.encoder."
        )


def _choose_encoders(config: Config, spaces: Mapping[str, Spaces]) -> None:
    """Give a CNN to an image inside a Dict, unless the run has an encoder or starts from another.

    The choice is written into the config, so that older stored runs keep their networks.
    """
    for name, own in spaces.items():
        is_open = not (config.for_group(name).algo.encoder or config.source_of(name))
        if own.has_nested_image and is_open and "algo.encoder" in config.backend.optional_keys:
            encoder = {TARGET: NESTED_IMAGE_ENCODER}
            if config.env.has_groups:
                config.groups.setdefault(name, {}).setdefault("algo", {})["encoder"] = encoder
            else:
                config.algo.encoder = encoder


def _check_learner(config: Config, spaces: Spaces, slots: int, is_local: bool) -> None:
    kind = type(spaces.action).__name__
    if kind not in config.backend.algorithms[config.algo.name]:
        raise _impossible(config, kind)
    _check_updates(config)
    _check_actor(config.algo)
    if is_local:
        _check_memory(config, spaces, slots)
    config.backend.check(config if is_local else replace(config, device="auto"), spaces)


def _impossible(config: Config, kind: str | None) -> UserError:
    algo, backend = config.algo.name, config.choices.get("backend", "this backend")
    if kind is None:
        others = [f"backend={name}" for name, cls in support().items() if algo in cls.algorithms]
        fixes = [f"algo={name}" for name in config.backend.algorithms]
        return UserError(
            f"backend={backend} has no algo={algo}. Use {' or '.join(others) or 'another backend'}"
            f", or keep the backend with {', '.join(fixes)}."
        )
    pairs = [
        f"backend={name} with algo={'|'.join(fitting)}"
        for name, cls in support().items()
        if (fitting := [a for a, kinds in cls.algorithms.items() if kind in kinds])
    ]
    takes = " or ".join(config.backend.algorithms[algo])
    return UserError(
        f"algo={algo} takes {takes} actions, and this env's are {kind}. These work: "
        f"{'; '.join(pairs)}."
    )


def _check_updates(config: Config) -> None:
    algo = config.algo
    steps = algo.rollout_steps * config.env.num_envs
    if isinstance(algo, OffPolicy):
        wanted = algo.updates_per_step * steps
        if not math.isclose(algo.updates_for(steps), wanted, rel_tol=0.1):
            raise UserError(
                f"algo.updates_per_step={algo.updates_per_step} is {wanted:.2g} updates for a "
                f"rollout of {steps} steps, and it must be near a whole number. Raise "
                "algo.rollout_steps."
            )


def _check_memory(config: Config, spaces: Spaces, slots: int) -> None:
    algo = config.algo
    observation_bytes = spaces.observation.low.nbytes + 4 * spaces.state_size
    if isinstance(algo, OffPolicy):
        key, rows = f"algo.buffer_size={algo.buffer_size}", 2 * algo.buffer_size
    else:
        key = f"algo.rollout_steps={algo.rollout_steps} with env.num_envs={config.env.num_envs}"
        rows = 2 * algo.rollout_steps * config.env.num_envs * slots
    shape, limit = spaces.input_shape, memory_limit()
    sizes = max(algo.hidden_sizes, algo.critic_hidden_sizes or [], key=sum)
    sizes_key = "algo.hidden_sizes" if sizes is algo.hidden_sizes else "algo.critic_hidden_sizes"
    widths = [*(shape if len(shape) == 1 and not algo.encoder else ()), *sizes]
    weights = sum(inputs * outputs for inputs, outputs in pairwise(widths))
    # An actor and a critic in float32, each with its gradients and Adam's two moments.
    needs = {
        key: rows * (observation_bytes + 16),
        f"{sizes_key}={as_text(sizes)}": 2 * 4 * 4 * weights,
    }
    if (needed := sum(needs.values())) > limit.room_bytes:
        largest = max(needs, key=needs.__getitem__)
        raise UserError(
            f"{largest} needs about {gigabytes(needed)}, and the limit is {limit.name}. Lower it, "
            "or make the observations smaller."
        )
