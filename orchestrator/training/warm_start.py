"""`init_from`: another run's policy as the starting point, on any backend."""

import functools
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from orchestrator.config.stored import as_tree, read_config, read_tree, with_later_keys
from orchestrator.envs.spaces import backend_spaces
from orchestrator.policy.network import is_convolutional
from orchestrator.policy.policy import GROUP, Policy
from orchestrator.roles.backend import Config
from orchestrator.roles.trainer import Spaces
from orchestrator.runs.folder import find_run
from orchestrator.runs.loading import load_policies
from orchestrator.support.errors import UserError
from orchestrator.support.typed import TARGET, as_override, leaves

_SHAPING_KEYS = ("encoder", "actor", "memory", "memory_size", "critic_hidden_sizes", "quantiles")
"""The `algo.*` keys that a policy's layers do not show."""


def starting_policies(config: Config) -> dict[str, Policy]:
    """The policy that each group starts from. `settle_sources` must have been called."""
    found = {}
    if config.train.init_from:
        found = load_policies(config.train.init_from)
    for name in config.groups:
        if (source := config.group(name).init_from) and not config.group(name).split:
            policies = load_policies(source)
            found[name] = policies[_counterpart(name, policies)]
    return found


def settle_sources(config: Config, spaces: Mapping[str, Spaces], output_dir: Path) -> None:
    """Check that each policy fits, and name its run by folder: `latest` is about to change."""
    policies_of = functools.cache(load_policies)
    given = f"train.init_from={config.train.init_from}"
    if config.train.init_from:
        config.train.init_from = str(find_run(config.train.init_from, output_dir).folder)
        if (theirs := set(policies_of(config.train.init_from))) != set(spaces):
            fix = (
                "Choose a run of a like env" if GROUP in spaces else "Use groups.NAME.init_from=RUN"
            )
            raise UserError(
                f"{given} has the groups {', '.join(sorted(theirs))}, and this env has "
                f"{', '.join(spaces)}. {fix}."
            )
    for name, own in spaces.items():
        if reference := config.group(name).init_from:
            config.groups.setdefault(name, {})["init_from"] = str(
                find_run(reference, output_dir).folder
            )
        if source := config.source_of(name):
            policies = policies_of(source)
            policy = policies[group := _counterpart(name, policies)]
            word = f"groups.{name}.init_from={reference}" if reference else given
            fixes = _differences(config, name, Path(source), group, policy)
            # A frozen group keeps its source's settings.
            if fixes and not config.group(name).frozen:
                typed = " ".join(shlex.quote(x) if "{" in x else x for x in fixes)
                raise UserError(
                    f"{word} was trained with {typed}, and the networks must match. Add it."
                )
            _check_spaces(config, own, policy, word)


def _counterpart(name: str, policies: Mapping[str, Policy]) -> str:
    """The source's group of the same name, or its only one."""
    if name not in policies and len(policies) > 1:
        raise UserError(
            f"groups.{name}.init_from: that run has the groups {', '.join(policies)}. Choose a "
            f"run with a group '{name}', or with one policy."
        )
    return name if name in policies else next(iter(policies))


def _network_settings(policy: Policy) -> dict[str, object]:
    """The settings that build this network, read from the policy itself.

    Its run's config would be wrong for a group that was frozen there.
    """
    layers = policy.network.actor
    hidden = layers[4 if is_convolutional(layers) else 0 : -1]  # A CNN begins with four layers.
    settings: dict[str, object] = {}
    if hidden:
        settings["algo.hidden_sizes"] = [len(layer.bias) for layer in hidden]
        settings["algo.activation"] = hidden[0].activation
    return settings | {
        "env.wrappers.frame_stack": policy.preprocessing.frame_stack,
        "env.wrappers.normalize_observation": policy.preprocessing.moments is not None,
    }


def _differences(config: Config, name: str, source: Path, group: str, policy: Policy) -> list[str]:
    """The words that give the group `name` the network of the source's `group`."""
    ours = dict(leaves(as_tree(config.for_group(name))))
    theirs = with_later_keys(read_tree(source / "config.yaml"))
    if theirs["algo"][TARGET] != ours[f"algo.{TARGET}"]:
        return [f"algo={theirs['choices']['algo']}"]
    prefix, own = "" if name == GROUP else f"groups.{name}.", config.for_group(name).algo
    stored = theirs["algo"] | (theirs.get("groups") or {}).get(group, {}).get("algo", {})
    wanted = {key: x for key, x in _network_settings(policy).items() if ours[key] != x} | {
        f"algo.{key}": stored[key]
        for key in _SHAPING_KEYS
        if key in stored and getattr(own, key, stored[key]) != stored[key]
    }
    return [
        f"{prefix * key.startswith('algo.')}{key}={as_override(x)}" for key, x in wanted.items()
    ]


def inherited_words(
    config: Config, reference: str, words: Sequence[str], output_dir: Path
) -> list[str]:
    """The overrides that copy a single-policy source's network, except keys the user has set."""
    source = find_run(reference, output_dir).folder
    (group, policy), *others = load_policies(source).items()
    if others or config.env.has_groups == (group == GROUP):
        return []
    given = ["algo=", *(word.lstrip("+~") for word in words)]
    found = _differences(config, GROUP, source, group, policy) + _env_differences(config, source)
    return [
        word
        for word in found
        if not any(re.match(rf"{word.partition('=')[0]}[.=]", own) for own in given)
    ]


def _env_differences(config: Config, source: Path) -> list[str]:
    """The words that give the task the observations and actions of a source of its kind."""
    theirs, task = read_config(source / "config.yaml")["env"], config.env
    if theirs[TARGET] != as_tree(config)["env"][TARGET]:
        return []
    wanted = {key: theirs.get(key, getattr(type(task), key)) for key in task.shaping_keys}
    return [f"env.{key}={as_override(x)}" for key, x in wanted.items() if getattr(task, key) != x]


def _check_spaces(config: Config, spaces: Spaces, policy: Policy, word: str) -> None:
    preprocessing = replace(policy.preprocessing, frame_stack=config.env.wrappers.frame_stack)
    stored = backend_spaces(preprocessing, policy.action_layout)
    if stored.mask_size and not spaces.mask_size:
        raise UserError(f"{word} was trained with env.action_mask=true. Add it.")
    if (preprocessing.shape, stored.action) != (spaces.input_shape, spaces.action):
        raise UserError(
            f"{word} maps {preprocessing.shape} observations to {stored.action}, and this "
            f"env needs {spaces.input_shape} to {spaces.action}. Choose a run of a like env."
        )
