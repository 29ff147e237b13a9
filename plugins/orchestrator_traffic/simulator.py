"""The two simulators that `simulator=` selects. Each scene has an implementation for each."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field


@dataclass(frozen=True)
class NativeSimulator:
    """`simulator=native`: compiled, with all copies of a scene in one process."""


@dataclass(frozen=True)
class SumoSimulator:
    """`simulator=sumo`: libsumo, with a worker process for each copy of a scene."""

    timeout_seconds: Annotated[float, Field(gt=0, le=86_400)] = 60.0
    """A step or a reset that takes longer fails its episode, and the worker is replaced."""
    processes: Annotated[int, Field(ge=1, le=256)] = 4
    """The most copies of a scene at a time. It caps `env.num_envs` and `env.evaluation_envs`."""
