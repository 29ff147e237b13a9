"""The hooks that a plugin may implement. Mark each with `@hookimpl`:

@hookimpl
def orchestrator_config_dir() -> Path:
    return Path(__file__).with_name("conf")
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    from orchestrator.policy.policy import Policy
    from orchestrator.roles.backend import Config
    from orchestrator.roles.evaluation import Evaluation

hookspec = pluggy.HookspecMarker("orchestrator")
hookimpl = pluggy.HookimplMarker("orchestrator")


@dataclass(frozen=True)
class Verb:
    """A command. `main` gets the words after the verb and returns the exit code."""

    name: str
    summary: str
    main: Callable[[Sequence[str]], int]


@hookspec
def orchestrator_config_dir() -> Path:
    """The folder with this plugin's `env/`, `simulator/`, `backend/`, `algo/` and `preset/`."""
    raise NotImplementedError


@hookspec
def orchestrator_check(config: Config) -> None:
    """Raise `UserError` to refuse a config before any run is created."""


@hookspec
def orchestrator_verbs() -> Sequence[Verb]:
    """Extra commands."""
    raise NotImplementedError


@hookspec
def orchestrator_exporters() -> Mapping[str, Callable[[Config, str, Policy, int, Path], None]]:
    """More formats for `export`, by suffix.

    Each gets the run's config, the group, its policy, the checkpoint's step, and the file to write.
    """
    raise NotImplementedError


@hookspec
def orchestrator_evaluated(
    config: Config,
    evaluation: Evaluation,
    plots: Path,
    baselines: Mapping[str, Evaluation],
    policies: Mapping[str, Policy],
) -> None:
    """A set of any task was scored. Name files for `plots` after `evaluation.label`.

    `policies` are by group. An implementation lists only the arguments that it needs.
    """
