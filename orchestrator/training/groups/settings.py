"""Checks the `groups.*` keys against the groups that the env has."""

from collections.abc import Mapping
from dataclasses import replace

from orchestrator.envs.spaces import training_spaces
from orchestrator.envs.wrappers import needs_single_envs
from orchestrator.roles.agents import Group
from orchestrator.roles.algorithms import PPO
from orchestrator.roles.backend import Config
from orchestrator.roles.trainer import Spaces
from orchestrator.support.errors import UserError, unknown


def check_for_groups(config: Config) -> None:
    """Refuse what only a single-agent run can honour."""
    able = config.backend.group_algorithms
    if not isinstance(config.algo, PPO) and config.algo.name not in able:
        raise UserError(
            f"algo={config.algo.name}: this env has groups of agents, which learn with "
            f"algo={' or '.join(able)}."
        )
    if config.env.workers:
        raise UserError(
            f"env.workers={config.env.workers}: scenes with groups of agents are stepped in one "
            "process. Leave it out."
        )
    if needs_single_envs(config.env.wrappers):
        raise UserError(
            "This env has groups of agents. Of env.wrappers it takes max_episode_steps, "
            "frame_stack and those for rewards and normalising. Leave the others out."
        )


def group_spaces(config: Config, groups: Mapping[str, Group]) -> dict[str, Spaces]:
    for name in config.groups:
        if (f"{name}_0" if config.group(name).split else name) not in groups:
            raise unknown("group", name, groups)
    spaces = {}
    for name, group in groups.items():
        settings, key = config.group(name), f"groups.{name}"
        if settings.frozen and not config.source_of(name):
            raise UserError(
                f"{key}.frozen=true needs a policy to hold. Add {key}.init_from=RUN to name one."
            )
        is_recurrent = getattr(config.for_group(name).algo, "memory", "none") != "none"
        if is_recurrent and config.env.has_groups:
            raise UserError(
                "algo.memory is for envs with one agent, and this one has groups. To give them a "
                "short memory, use env.wrappers.frame_stack."
            )
        if settings.centralized_critic and not isinstance(config.algo, PPO):
            raise UserError(
                f"{key}.centralized_critic=true: algo={config.algo.name} has one network, which "
                "also acts. Leave it out, or use algo=ppo."
            )
        if settings.centralized_critic and group.state_space is None:
            raise UserError(
                f"{key}.centralized_critic=true, but the env gives this group no state for a "
                "critic to see. Leave it out."
            )
        own = training_spaces(config.env, group.observation_space, group.action_space)
        state = group.state_space if settings.centralized_critic else None
        spaces[name] = replace(own, state_size=0 if state is None else state.low.size)
        if spaces[name].state_size and len(own.input_shape) > 1:
            raise UserError(
                f"{key}.centralized_critic=true takes observations that are vectors, and this "
                "group's are images. Leave it out."
            )
    if all(config.group(name).frozen for name in groups):
        raise UserError("Every group is frozen, so none would learn. Set one's frozen=false.")
    return spaces
