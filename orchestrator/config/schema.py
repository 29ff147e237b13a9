"""The whole typed config of a run."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

from pydantic import Field

from orchestrator.agents import MultiAgentTask
from orchestrator.algorithms import Algorithm
from orchestrator.backend import Backend
from orchestrator.config.typed import build, to_tree
from orchestrator.errors import UserError
from orchestrator.task import Task

Steps = Annotated[int, Field(ge=1, le=10**12)]


@dataclass
class Train:
    """The `train.*` keys."""

    steps: Steps = 100_000
    """Environment steps. The last rollout may go past them."""
    checkpoint_every: Steps | None = None
    """Steps between checkpoints, each of which is validated. By default a tenth of `steps`."""
    keep_last: Annotated[int, Field(ge=1)] = 2
    """Checkpoints kept beside the best."""
    max_failures: Annotated[int, Field(ge=0, le=1000)] = 0
    """How often a crash in training is answered by going back to the last checkpoint."""
    target_score: float | None = None
    """Stop once the validation score reaches this. Under `env.minimize`, scores are negated."""
    time_limit: Annotated[float, Field(gt=0)] | None = None
    """Stop after this many seconds of training, counted anew at a resume."""
    init_from: str | None = None
    """A run, of either backend, whose best policy and normaliser are the starting point."""
    test: bool = True
    """Score the best checkpoint on the test cases at the end."""
    tensorboard: bool = False
    """Also write `tensorboard/` in the run's folder (extra `tensorboard`)."""


@dataclass
class GroupSettings:
    """The `groups.NAME.*` keys of an env with groups of agents."""

    algo: dict[str, Any] = field(default_factory=dict)
    """`algo.*` keys that differ for this group."""
    centralized_critic: bool = False
    """The critic also reads the state that the env gives. The actor never does."""
    init_from: str | None = None
    """A run whose policy for this group, or whose only policy, is the starting point."""
    frozen: bool = False
    """The group keeps the policy that it starts from, and takes its most likely actions."""


@dataclass
class Config:
    env: Task
    algo: Algorithm
    backend: Backend
    simulator: Any = None
    train: Train = field(default_factory=Train)
    groups: dict[str, dict[str, Any]] = field(default_factory=dict)
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    """With the config, it fixes the run."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`auto` is `cuda` if there is one and the network is a CNN or wider than 256."""
    choices: dict[str, str] = field(default_factory=dict)  # the name chosen in each config group

    def __post_init__(self) -> None:
        self.env.simulator = self.simulator
        for name in self.groups:
            self.for_group(name)
            if isinstance(self.env, MultiAgentTask) and self.group(name).centralized_critic:
                self.env.needs_state = True

    def group(self, name: str) -> GroupSettings:
        return build(GroupSettings, self.groups.get(name, {}), f"groups.{name}.")

    def source_of(self, name: str) -> str | None:
        """The run that a group starts from."""
        return self.group(name).init_from or self.train.init_from

    def for_group(self, name: str) -> "Config":
        """The config with one group's `algo` settings in place."""
        own, prefix = self.group(name).algo, f"groups.{name}.algo."
        algo = build(type(self.algo), to_tree(self.algo) | own, prefix)
        if algo.rollout_steps != self.algo.rollout_steps:
            raise UserError(
                f"{prefix}rollout_steps={algo.rollout_steps}: all groups share one rollout. Set "
                "algo.rollout_steps."
            )
        return replace(self, algo=algo, groups={})
