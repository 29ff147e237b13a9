"""The Backend role, and the config that it checks and builds a trainer from.

@dataclass
class MyBackend(Backend):
    algorithms = {"ppo": ("Discrete", "Box")}

    def build(self, job: Job) -> Trainer:
        return MyTrainer(job.env, job.config.algo)
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import Field

from orchestrator.roles.agents import MultiAgentTask
from orchestrator.roles.algorithms import Algorithm
from orchestrator.roles.settings import GroupSettings, Train
from orchestrator.roles.task import Task
from orchestrator.roles.trainer import GroupTrainer, JobEnv, ReplayGroupTrainer, Spaces, Trainer
from orchestrator.support.errors import UserError
from orchestrator.support.typed import build_settings, to_tree

if TYPE_CHECKING:
    from orchestrator.policy.network import Network

ActionKind = Literal["Discrete", "MultiDiscrete", "Box"]
OPTIONAL_KEYS = {
    "algo.encoder": None,
    "algo.actor": None,
    "algo.critic_hidden_sizes": None,
    "algo.memory": "none",
    "algo.learn_temperature": True,
    "env.action_mask": False,
}
"""Keys that a backend need not support, each with the value that turns its feature off."""


@dataclass
class Backend:
    """Base of every `backend` config. A subclass's fields are its `backend.*` keys.

    Its module is imported to check a config or to evaluate a run, so it imports its library late.
    """

    algorithms: ClassVar[Mapping[str, tuple[ActionKind, ...]]]
    """The action spaces that each algorithm takes."""
    optional_keys: ClassVar[Collection[str]] = ()
    """Which of `OPTIONAL_KEYS` it honours. The core refuses the others for it."""
    group_algorithms: ClassVar[Collection[str]] = ("ppo",)
    """What groups of agents learn with. For "dqn" it needs `build_replay_group`."""
    slow_imports: ClassVar[Collection[str]] = ()
    """Modules that a sweep imports once and then forks from, so they may start no thread."""

    threads: Annotated[int, Field(ge=1, le=1024)] | None = None
    """Of torch. By default one, or up to four for a CNN or layers wider than 256."""
    options: dict[str, Any] = field(default_factory=dict)
    """The library's own settings that no `algo.*` key sets. An unknown one lists the others."""

    def check(self, config: Config, spaces: Spaces) -> None:
        """Raise `UserError` for any setting that this backend cannot honour."""

    def build(self, job: Job) -> Trainer:
        raise NotImplementedError

    def check_groups(self, config: Config, spaces: Mapping[str, Spaces]) -> None:
        """As `check`, for a multi-agent run as a whole. `check` follows for each learning group."""
        raise UserError(
            "This env has groups of agents, and this backend has none. Use backend=rllib."
        )

    def build_group(self, job: GroupJob) -> GroupTrainer:
        raise NotImplementedError

    def build_replay_group(self, job: GroupJob) -> ReplayGroupTrainer:
        raise NotImplementedError


@dataclass
class Config:
    """All the settings of a run, checked."""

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
    tags: dict[str, Any] = field(default_factory=dict)
    """The run's tags in MLflow, as `tags.KEY=VALUE`. They change nothing in the run."""
    note: Annotated[str, Field(max_length=2000)] | None = None
    """Text for the top of the run's page in MLflow."""

    def __post_init__(self) -> None:
        for key in self.tags:
            if key.partition(".")[0] in ("mlflow", "orchestrator", "trial"):
                raise UserError(f"tags.{key}: that name is taken by the tracker. Choose another.")
        self.env.simulator = self.simulator
        for name in self.groups:
            self.for_group(name)
        if self.groups and isinstance(self.env, MultiAgentTask):
            self.env.split_groups = tuple(name for name in self.groups if self.group(name).split)

    @property
    def training_task(self) -> Task:
        """`env`, asked for its state if any group has a centralized critic."""
        is_read = any(self.group(name).centralized_critic for name in self.groups)
        task = self.env
        return task.with_state() if is_read and isinstance(task, MultiAgentTask) else task

    def group(self, name: str) -> GroupSettings:
        """A group's settings. A part of a split group inherits those of the whole group."""
        own, (whole, _, slot) = self.groups.get(name, {}), name.rpartition("_")
        if slot.isdigit() and whole in self.groups and (shared := self.group(whole)).split:
            algo = own.get("algo", {})
            algo = shared.algo | algo if isinstance(algo, dict) else algo
            own = self.groups[whole] | own | {"algo": algo, "split": False}
        return build_settings(GroupSettings, own, f"groups.{name}.")

    def source_of(self, name: str) -> str | None:
        """The run that a group starts from."""
        return self.group(name).init_from or self.train.init_from

    def for_group(self, name: str) -> Config:
        """The config with one group's `algo` settings in place."""
        if not self.groups:
            return self
        own, prefix = self.group(name).algo, f"groups.{name}.algo."
        algo = build_settings(type(self.algo), to_tree(self.algo) | own, prefix)
        if algo.rollout_steps != self.algo.rollout_steps:
            raise UserError(
                f"{prefix}rollout_steps={algo.rollout_steps}: all groups share one rollout. Set "
                "algo.rollout_steps."
            )
        return replace(self, algo=algo, groups={})


@dataclass(frozen=True)
class Job:
    """What a trainer is built from."""

    config: Config
    env: JobEnv
    threads: int
    initial: Network | None = None
    """Weights to start from."""

    @property
    def progress(self) -> float:
        """The share of the run that is done, for `value_at`."""
        return min(1.0, self.env.steps / self.config.train.steps)


@dataclass(frozen=True)
class GroupJob:
    """What one group's trainer is built from. `config.algo` has the group's settings."""

    config: Config
    spaces: Spaces
    threads: int
    initial: Network | None = None


def is_large(config: Config, spaces: Spaces) -> bool:
    """Whether the network is large enough that a GPU or more threads repay their overhead."""
    sizes = [*config.algo.hidden_sizes, *(config.algo.critic_hidden_sizes or ())]
    is_cnn = len(spaces.input_shape) > 1 or bool(config.algo.encoder and spaces.has_nested_image)
    return is_cnn or max(sizes, default=0) > 256


def choose_device(config: Config, spaces: Spaces, has_cuda: Callable[[], bool]) -> str:
    if config.device == "auto":
        return "cuda" if is_large(config, spaces) and has_cuda() else "cpu"
    if config.device == "cuda" and not has_cuda():
        raise UserError(
            "device=cuda, but PyTorch finds no CUDA device. Use device=auto, or install a CUDA "
            "build of torch."
        )
    return config.device
