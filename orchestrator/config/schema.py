"""The whole typed config of a run."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field

from orchestrator.algorithms import Algorithm
from orchestrator.backend import Backend
from orchestrator.task import Task

Steps = Annotated[int, Field(ge=1, le=10**12)]


@dataclass
class Train:
    """The `train.*` keys."""

    steps: Steps = 100_000
    checkpoint_every: Steps | None = None
    """Steps between checkpoints, each of which is validated. By default a tenth of `steps`."""
    keep_last: Annotated[int, Field(ge=1)] = 2
    """Checkpoints kept beside the best."""
    max_failures: Annotated[int, Field(ge=0, le=1000)] = 0
    """How often a crash in training is answered by going back to the last checkpoint."""
    target_score: float | None = None
    """Stop once the validation score reaches this."""
    time_limit: Annotated[float, Field(gt=0)] | None = None
    """Stop after this many seconds of training."""
    init_from: str | None = None
    """A run whose best policy is the starting point."""
    test: bool = True
    tensorboard: bool = False


@dataclass
class Config:
    env: Task
    algo: Algorithm
    backend: Backend
    simulator: Any = None
    train: Train = field(default_factory=Train)
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    device: Literal["auto", "cpu", "cuda"] = "auto"
    choices: dict[str, str] = field(default_factory=dict)
    """The name chosen in each config group."""

    def __post_init__(self) -> None:
        self.env.simulator = self.simulator
