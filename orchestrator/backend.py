"""The Backend and Trainer roles. A library turns experience into a policy and does nothing else."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Protocol

from pydantic import Field

from orchestrator.errors import UserError

if TYPE_CHECKING:
    import gymnasium as gym

    from orchestrator.config.schema import Config
    from orchestrator.envs.training import TrainingEnv
    from orchestrator.policy.layout import Array
    from orchestrator.policy.network import Network
    from orchestrator.policy.policy import Policy

ActionKind = Literal["Discrete", "MultiDiscrete", "Box"]
GROUP = "default"
"""The name of a single-agent task's only policy."""


@dataclass(frozen=True)
class Spaces:
    """One env copy as a backend sees it.

    Observations are a float32 vector, or an image with channels first. An image of uint8 is for the
    network to divide by 255. Actions are Discrete or flat MultiDiscrete from 0, or a flat Box from
    -1 to 1, which the env clips and scales.
    """

    observation: gym.spaces.Box
    action: gym.Space[Any]
    state_size: int = 0
    """The values that a centralized critic reads after the observation."""


@dataclass(frozen=True)
class Job:
    """What a trainer is built from."""

    config: Config
    env: TrainingEnv
    threads: int
    initial: Network | None = None
    """Weights to start from."""

    @property
    def progress(self) -> float:
        """The share of the run that is done, for `value_at`."""
        return min(1.0, self.env.steps / self.config.train.steps)


class Trainer(Protocol):
    def step(self) -> Mapping[str, float]:
        """Collect one rollout from the job's env and learn from it.

        Returns the losses, named `policy`, `value`, `entropy`, `kl` and `temperature` where the
        algorithm has them.
        """

    def policies(self) -> Mapping[str, Policy]:
        """The current policy of each group: `{GROUP: job.env.policy(network)}`."""

    def save(self, folder: Path) -> None:
        """Write all that an exact resume needs, but for the env and the state of `random` and
        `numpy.random`, which the core saves."""

    def restore(self, folder: Path, fresh_episodes: bool) -> None:
        """Undo `save` on a new trainer. The job's env is already restored; with `fresh_episodes`
        its running episodes are lost, and the trainer resets it before its next step."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class GroupJob:
    """What one group's trainer is built from. `config.algo` is PPO, with the group's settings."""

    config: Config
    spaces: Spaces
    threads: int
    initial: Network | None = None


@dataclass(frozen=True)
class Experience:
    """A row for each action that an agent of one group took in a rollout."""

    observations: Array
    critic_inputs: Array
    actions: Array
    log_probabilities: Array
    values: Array
    advantages: Array

    def minibatch_size(self, wanted: int) -> int:
        """Near the wanted size, but leaving no small last minibatch: agents come and go."""
        rows = len(self.values)
        return -(-rows // max(1, round(rows / wanted)))


class GroupTrainer(Protocol):
    def act(self, observations: Array, critic_inputs: Array) -> tuple[Array, Array, Array]:
        """Sampled actions, their log-probabilities, and values."""

    def learn(self, experience: Experience, progress: float) -> Mapping[str, float]:
        """One round of updates, with schedules at `progress`. Returns the losses."""

    def network(self) -> Network: ...

    def save(self, folder: Path) -> None: ...

    def restore(self, folder: Path) -> None: ...


@dataclass
class Backend:
    """Base of every `backend` config. A subclass's fields are its `backend.*` keys.

    Its module is imported to check a config or to evaluate a run, so it imports its library late.
    """

    algorithms: ClassVar[Mapping[str, tuple[ActionKind, ...]]]
    """The action spaces that each algorithm takes."""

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


def is_large(config: Config, spaces: Spaces) -> bool:
    """Whether the network gains more from a GPU or from threads than handing it over costs."""
    return len(spaces.observation.shape) > 1 or max(config.algo.hidden_sizes) > 256


def choose_device(config: Config, spaces: Spaces, has_cuda: Callable[[], bool]) -> str:
    if config.device == "auto":
        return "cuda" if is_large(config, spaces) and has_cuda() else "cpu"
    if config.device == "cuda" and not has_cuda():
        raise UserError(
            "device=cuda, but PyTorch finds no CUDA device. Use device=auto, or install a CUDA "
            "build of torch."
        )
    return config.device
