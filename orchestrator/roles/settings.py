"""The keys of a config that no plugin brings."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field

Steps = Annotated[int, Field(ge=1, le=10**12)]


@dataclass
class Train:
    """The `train.*` keys."""

    steps: Steps = 100_000
    """Environment steps. The last rollout may go past them."""
    checkpoint_every: Steps | None = None
    """Steps between checkpoints, each of which is validated. By default a tenth of `steps`."""
    validate_start: bool = False
    """Also make a checkpoint at step 0, which stays the best if training does not improve on it."""
    keep_last: Annotated[int, Field(ge=1)] = 2
    """Checkpoints kept beside the best."""
    max_failures: Annotated[int, Field(ge=0, le=1000)] = 0
    """How often a crash in training is answered by going back to the last checkpoint."""
    target_score: float | None = None
    """Stop once the validation score reaches this. Under `env.minimize`, scores are negated."""
    time_limit: Annotated[float, Field(gt=0)] | None = None
    """Stop after this many seconds of training, counted anew at a resume."""
    init_from: str | None = None
    """A run, of any backend, whose best policy and normaliser are the starting point. With one
    agent, its layers, encoder and stacked frames are this run's defaults too."""
    test: bool = True
    """Score a checkpoint on the test cases at the end."""
    tensorboard: bool = False
    """Also write `tensorboard/` in the run's folder (extra `tensorboard`)."""
    test_checkpoint: Literal["best", "last"] = "best"
    """The one that is tested. Papers report the last."""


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
    split: bool = False
    """Each slot gets a policy of its own, as the groups NAME_0, NAME_1 and so on."""
