"""`init_from`: another run's policy as the starting point, on any backend."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from orchestrator.backend import GROUP, Spaces
from orchestrator.config.schema import Config
from orchestrator.config.stored import as_tree, read_tree
from orchestrator.config.typed import TARGET, Tree, as_text, assign, leaves
from orchestrator.envs.spaces import backend_spaces
from orchestrator.errors import UserError
from orchestrator.policy.network import is_convolutional
from orchestrator.policy.policy import Policy
from orchestrator.runs.folder import find
from orchestrator.runs.loading import load_policies

_SHARED = (
    *(f"algo.{TARGET}", "algo.hidden_sizes", "algo.activation"),
    *("env.wrappers.frame_stack", "env.wrappers.normalize_observation"),
)


def starting_policies(config: Config) -> dict[str, Policy]:
    """By group. The sources have been settled."""
    found = {}
    if config.train.init_from:
        found = load_policies(config.train.init_from)
    for name in config.groups:
        if source := config.group(name).init_from:
            policies = load_policies(source)
            found[name] = policies[_counterpart(name, policies)]
    return found


def settle_sources(config: Config, spaces: Mapping[str, Spaces], output_dir: Path) -> None:
    """Check that each policy fits, and name its run by folder: `latest` is about to change."""
    if config.train.init_from:
        given = f"train.init_from={config.train.init_from}"
        config.train.init_from = str(find(config.train.init_from, output_dir).folder)
        if (theirs := set(load_policies(config.train.init_from))) != set(spaces):
            raise UserError(
                f"{given} has the groups {', '.join(sorted(theirs))}, and this env has "
                f"{', '.join(spaces)}. "
                + (
                    "Choose a run of a like env."
                    if GROUP in spaces
                    else "Use groups.NAME.init_from=RUN."
                )
            )
    for name, own in spaces.items():
        if reference := config.group(name).init_from:
            config.groups[name]["init_from"] = str(find(reference, output_dir).folder)
            _check_source(config, name, own, f"groups.{name}.init_from={reference}")
        elif config.train.init_from:
            _check_source(config, name, own, given)


def _counterpart(name: str, policies: Mapping[str, Policy]) -> str:
    """The source's group of the same name, or its only one."""
    if name not in policies and len(policies) > 1:
        raise UserError(
            f"groups.{name}.init_from: that run has the groups {', '.join(policies)}. Choose a "
            f"run with a group '{name}', or with one policy."
        )
    return name if name in policies else next(iter(policies))


def _describe(policy: Policy, tree: Tree) -> None:
    """A frozen policy's shape is not what its run's config says."""
    layers = policy.network.actor
    hidden = layers[4 if is_convolutional(layers) else 0 : -1]  # a CNN has four of its own
    tree["algo"] |= {"hidden_sizes": [len(layer.bias) for layer in hidden]}
    tree["algo"] |= {"activation": (hidden or layers)[0].activation}
    tree["env"]["wrappers"] |= {
        "frame_stack": policy.preprocessing.frame_stack,
        "normalize_observation": policy.preprocessing.moments is not None,
    }


def _check_source(config: Config, name: str, spaces: Spaces, given: str) -> None:
    source = Path(str(config.source_of(name)))
    policies, theirs = load_policies(source), read_tree(source / "config.yaml")
    counterpart = _counterpart(name, policies)
    assign(theirs, "algo", theirs.get("groups", {}).get(counterpart, {}).get("algo", {}))
    if theirs.get("groups", {}).get(counterpart, {}).get("frozen"):
        _describe(policies[counterpart], theirs)
    ours = dict(leaves(as_tree(config.for_group(name))))
    # A frozen policy brings its own network and preprocessing.
    policy, is_frozen = policies[counterpart], config.group(name).frozen
    for key, value in () if is_frozen else leaves(theirs):
        if key in _SHARED and ours[key] != value:
            prefix = f"groups.{name}." if name != GROUP and key.startswith("algo.") else ""
            fix = f"{prefix}{key}={as_text(value)}"
            fix = f"algo={theirs['choices']['algo']}" if TARGET in key else fix
            raise UserError(f"{given} was trained with {fix}, and the networks must match. Add it.")
    preprocessing = replace(policy.preprocessing, frame_stack=config.env.wrappers.frame_stack)
    stored = backend_spaces(preprocessing, policy.action_layout)
    if (stored.observation.shape, stored.action) != (spaces.observation.shape, spaces.action):
        raise UserError(
            f"{given} maps {stored.observation.shape} observations to {stored.action}, and this "
            f"env needs {spaces.observation.shape} to {spaces.action}. Choose a run of a like env."
        )
