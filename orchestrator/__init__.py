"""Run reinforcement-learning experiments against simulators. docs/api.md names the public API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from orchestrator.agents import Agents, Group, MultiAgentTask, Scenes
from orchestrator.algorithms import Algorithm
from orchestrator.backend import (
    GROUP,
    Backend,
    Experience,
    GroupJob,
    GroupTrainer,
    Job,
    Spaces,
    Trainer,
)
from orchestrator.config.schema import Config
from orchestrator.errors import UserError
from orchestrator.hooks import Verb, hookimpl
from orchestrator.schedules import value_at
from orchestrator.task import Case, Episode, Outcome, Task

if TYPE_CHECKING:
    from orchestrator.evaluation import Evaluation
    from orchestrator.groups.parallel import as_pettingzoo
    from orchestrator.policy.network import Layer, Network
    from orchestrator.policy.policy import Decision, Policy
    from orchestrator.rollouts.archive import load_trajectories
    from orchestrator.rollouts.collect import rollout
    from orchestrator.rollouts.trajectory import Trajectory
    from orchestrator.runs.loading import load_policy

# These need NumPy or Gymnasium, which `--help` should not wait for.
_LATE = {
    "Decision": "policy.policy",
    "Evaluation": "evaluation",
    "Layer": "policy.network",
    "Network": "policy.network",
    "Policy": "policy.policy",
    "Trajectory": "rollouts.trajectory",
    "as_pettingzoo": "groups.parallel",
    "load_policy": "runs.loading",
    "load_trajectories": "rollouts.archive",
    "rollout": "rollouts.collect",
}
__all__ = [
    "GROUP",
    "Agents",
    "Algorithm",
    "Backend",
    "Case",
    "Config",
    "Decision",
    "Episode",
    "Evaluation",
    "Experience",
    "Group",
    "GroupJob",
    "GroupTrainer",
    "Job",
    "Layer",
    "MultiAgentTask",
    "Network",
    "Outcome",
    "Policy",
    "Scenes",
    "Spaces",
    "Task",
    "Trainer",
    "Trajectory",
    "UserError",
    "Verb",
    "as_pettingzoo",
    "hookimpl",
    "load_policy",
    "load_trajectories",
    "rollout",
    "value_at",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _LATE:
            raise AttributeError(f"module 'orchestrator' has no attribute '{name}'")
        return getattr(import_module(f"orchestrator.{_LATE[name]}"), name)
