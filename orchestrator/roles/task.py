"""The Task role: an env, its held-out cases, and what counts as doing well on them.

@dataclass
class Balance(Task):
    gravity: float = 9.8  # the key env.gravity

    def make_env(self, copies: int) -> gym.Env:
        return gym.make("Pendulum-v1", g=self.gravity)

    def score(self, episode: Episode) -> Outcome:
        return Outcome({"success": episode.raw_return > -200})
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import Field

from orchestrator.support.errors import UserError

if TYPE_CHECKING:
    import gymnasium as gym

Pixels = Annotated[int, Field(ge=1, le=1024)]
Split = Literal["train", "validation", "test"]
Case = Mapping[str, float]
"""What fixes one episode: a seed, a target spec, a ring's length."""

MAX_ENVS = 16_384
MAX_CASES = 1_000_000
# Training seeds stay below the first of these, so no held-out episode is ever trained on.
FIRST_SEED: dict[Split, int] = {"train": 0, "validation": 2_000_000_000, "test": 2_100_000_000}


@dataclass(frozen=True)
class Episode:
    """One finished episode. `info` is the env's info at its last step."""

    case: Case
    raw_return: float
    length: int
    terminated: bool
    info: Mapping[str, Any]


@dataclass(frozen=True)
class Outcome:
    """How one case went. Metrics are averaged over a set; details only fill the case's row."""

    metrics: Mapping[str, float]
    details: Mapping[str, float] = field(default_factory=dict)


Baseline = Sequence[Outcome] | Callable[[Any], Any]
"""An outcome per case, or a function from a batch of raw observations to a batch of actions."""


@dataclass
class Wrappers:
    """`env.wrappers.*`. They apply in the order of these fields, however they were written."""

    max_episode_steps: Annotated[int, Field(ge=1)] | None = None
    """A time limit, in place of the env's own."""
    custom: list[dict[str, Any]] = field(default_factory=list)
    """Your `gymnasium.Wrapper`s, innermost first, each as `{_target_:module.Class,key:value}`."""
    render_observation: bool = False
    """Observe the env's picture. Your class must take `render_mode`."""
    sticky_actions: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """Repeat the last action with this probability."""
    max_and_skip: Annotated[int, Field(ge=1, le=1000)] = 1
    """Repeat each action, sum the rewards, and observe the maximum of the last two frames."""
    resize: tuple[Pixels, Pixels] | None = None
    """Height and width (extra `images`)."""
    grayscale: bool = False
    """From RGB."""
    dtype: Literal["float16", "float32", "float64", "uint8", "int32", "int64"] | None = None
    """Cast the observation."""
    discrete_rewards: bool = False
    """Learn from the reward's sign."""
    clip_reward: Annotated[float, Field(gt=0)] | tuple[float, float] | None = None
    """Learn from a reward clipped to `[low,high]`, or to one number either way."""
    normalize_reward: bool = False
    """Divide by the running deviation of the discounted return."""
    frame_stack: Annotated[int, Field(ge=1, le=256)] = 1
    """The last observations, oldest first. An episode begins with its first repeated."""
    normalize_observation: bool = False
    """By the running mean and deviation of the stacked observation."""

    def __post_init__(self) -> None:
        if isinstance(self.clip_reward, tuple) and self.clip_reward[0] >= self.clip_reward[1]:
            raise UserError(
                f"env.wrappers.clip_reward={list(self.clip_reward)}: write [low,high] with low "
                "below high, or one number for both sides."
            )


@dataclass
class Task:
    """Base of every `env` config. A subclass's fields are its `env.*` keys.

    Only `make_env` must be written. A task holds settings alone and is sent to worker processes by
    pickle. Its module is imported to check a config, so it imports heavy libraries late.
    """

    has_groups: ClassVar[bool] = False
    shaping_keys: ClassVar[Sequence[str]] = ()
    """The keys that choose what a policy sees and does. `train.init_from` brings its own."""
    always_reports: ClassVar[Sequence[str]] = ()
    """Metrics that can be the objective with no trial episode to show that they exist."""
    num_envs: Annotated[int, Field(ge=1, le=MAX_ENVS)] = 8
    """Copies in training."""
    evaluation_envs: Annotated[int, Field(ge=1, le=MAX_ENVS)] | None = None
    """Copies for validation and test. By default `num_envs`, and at least 32."""
    workers: Annotated[int, Field(ge=0, le=256)] = 0
    """Processes that share the copies: worth it when a step takes over about a millisecond."""
    wrappers: Wrappers = field(default_factory=Wrappers)
    out_of_bounds: Literal["warn", "clip", "stop"] = "warn"
    """For an observation outside its space. The saved policy clips too, but for images."""
    log_info: list[str] = field(default_factory=list)
    """Keys of `info` to log: their mean in training, and their last value in an evaluation."""
    objective: str = "return"
    """The metric, averaged over sets, whose highest validation value picks the best checkpoint."""
    minimize: bool = False
    """The lowest value is the best, as for a delay. A run's score is then minus the objective."""
    validation_cases: Annotated[int, Field(ge=1, le=MAX_CASES)] = 20
    """Episodes per set at each checkpoint."""
    test_cases: Annotated[int, Field(ge=1, le=MAX_CASES)] = 100
    """Episodes per set at the end."""
    action_mask: bool = field(default=False, kw_only=True)
    """Take only the actions that `action_masks()`, the observation or the info allows."""
    simulator: Any = field(default=None, init=False, repr=False)
    """The object that the `simulator` config group made, if any."""
    _is_filmed = False

    @property
    def renders(self) -> bool:
        """Whether `make_env` should give an env whose `render_mode` is "rgb_array"."""
        return self._is_filmed or self.wrappers.render_observation

    def for_video(self) -> Self:
        """A copy of this task whose `renders` is true."""
        task = copy.copy(self)
        task._is_filmed = True
        return task

    def make_env(self, copies: int) -> gym.Env[Any, Any] | gym.vector.VectorEnv[Any, Any, Any]:
        """One `gymnasium.Env`, which the core batches, or a native batch of `copies` envs.

        A native batch resets on the step after an episode's end, and its `reset` honours the
        options `reset_mask` and `cases` (a `Case` or None per copy). A plain env gets its case's
        `seed` as the seed, and the case as `options["case"]` if it holds more than that.
        A batch with `metadata["can_idle"]` also gets the option `idle` when it is scored: the
        copies for which no case is left, and which it need not simulate.
        `self.wrappers.max_episode_steps`, when set, replaces the env's own time limit.
        Gymnasium's own vector envs, and those that declare another `autoreset_mode`, are made with
        one copy each and batched like plain envs.
        """
        raise NotImplementedError

    def cases(self, split: Split, count: int) -> dict[str, list[Case]]:
        """The first `count` cases of each named set. Splits are disjoint and the same each time."""
        return {"default": [{"seed": FIRST_SEED[split] + index} for index in range(count)]}

    def read_cases(self, path: Path) -> list[Case]:
        """The cases in a user's file, for `evaluate cases=FILE`."""
        raise UserError(f"cases={path}: this env has no case files. Use count=N instead.")

    def score(self, episode: Episode) -> Outcome:
        """The task's own metrics. The core adds `return`."""
        return Outcome({})

    def baselines(self, set_name: str, cases: Sequence[Case]) -> Mapping[str, Baseline]:
        """The methods that the policy is compared with, by name (lower case with underscores)."""
        return {}

    def code_names(self) -> Sequence[str]:
        """The modules or `module:Name`s that the settings make `make_env` import or call.

        In a run that came from elsewhere, they need the user's consent.
        """
        return ()

    def judges(self) -> Mapping[str, Task]:
        """Copies of this task on other simulators, by name. The final test is repeated on each."""
        return {}

    def keep_files(self, folder: Path) -> None:
        """Copy the user's files into `folder` of a new run, and point the settings at the copies.

        The folder does not exist yet, and is moved afterwards: only settings that are a `Path`
        follow it, so the copies must name each other by relative paths.
        """
