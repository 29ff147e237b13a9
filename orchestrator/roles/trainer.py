"""The Trainer roles. A library turns experience into a policy, and does nothing else.

For one agent the library collects the experience, and the core's loop comes down to this:

    trainer = backend.build(job)
    while job.env.steps < config.train.steps:
        losses = trainer.step()
    policy = trainer.policies()[GROUP]

For groups of agents the core collects it, and each group has a `GroupTrainer`:

    actions, log_probabilities, values = trainer.act(observations, critic_inputs)  # at each step
    losses = trainer.learn(experience, progress)  # after each rollout
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    import gymnasium as gym

    from orchestrator.policy.layout import Array
    from orchestrator.policy.network import Network
    from orchestrator.policy.policy import Policy
    from orchestrator.policy.preprocessing import Preprocessing, Statistics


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
    mask_size: int = 0
    """With `env.action_mask`, the observation is flat and ends in this many values of 0 or 1."""
    original: gym.Space[Any] | None = field(default=None, compare=False)
    """The env's own observation space."""
    preprocessing: Preprocessing | None = field(default=None, compare=False)
    """What turns that into the observation above."""
    has_nested_image: bool = field(default=False, compare=False)
    """Whether the env's own observation is a Dict or a Tuple with an image in it."""

    @property
    def input_shape(self) -> tuple[int, ...]:
        """Of an observation without its mask."""
        return self.preprocessing.shape if self.preprocessing else self.observation.shape


class JobEnv(Protocol):
    """The env that a trainer collects from: a Gymnasium `VectorEnv` in the form of `Spaces`.

    It resets a copy on the step after its episode's end, unless the option `reset_mask` did so
    before. It keeps to its own seed, and its info is empty.
    """

    num_envs: int
    spaces: Spaces
    steps: int
    """Environment steps of the whole run. A step that only resets a copy does not count."""
    episode_starts: Array
    """The copies whose latest observation begins an episode."""
    single_observation_space: gym.Space[Any]
    single_action_space: gym.Space[Any]
    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]

    @property
    def statistics(self) -> Statistics: ...

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any: ...

    def step(self, actions: Array) -> tuple[Any, Array, Array, Array, dict[str, Any]]: ...

    def policy(self, network: Network) -> Policy:
        """The network with this env's preprocessing, frozen as it is now."""

    def defer_normalising(self) -> None:
        """Make `reset` and `step` give observations and rewards that are not yet normalised.

        A trainer with a replay buffer calls this first. The statistics move during a run, so a
        value that was normalised when it was seen means something else when it is replayed.
        """

    def normalise_observations(self, observations: Array) -> Array:
        """A batch of deferred observations, by the statistics as they are now."""

    def normalise_rewards(self, rewards: Array) -> Array:
        """A batch of deferred rewards, by the statistics as they are now."""


class Trainer(Protocol):
    """A trainer may also have `logged()`, which gives the values that the user's code has logged
    since its last call, and `is_finished`, with which that code ends the run early."""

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
class Experience:
    """A row for each action that an agent of one group took in a rollout."""

    observations: Array
    critic_inputs: Array
    actions: Array
    log_probabilities: Array
    values: Array
    advantages: Array

    def minibatch_size(self, wanted: int) -> int:
        """A size near `wanted` that leaves no small last minibatch, as the row count varies."""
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


@dataclass(frozen=True)
class Transitions:
    """A row for each of some actions that agents of one group took."""

    observations: Array
    actions: Array
    rewards: Array
    next_observations: Array
    ends: Array
    """True where the agent terminated, so that its next value is 0."""


class ReplayGroupTrainer(Protocol):
    """For DQN. The core explores, keeps the replay buffer and times the target network."""

    def act(self, observations: Array) -> Array:
        """The best actions."""

    def learn(
        self, draw: Callable[[], Transitions], updates: int, progress: float
    ) -> Mapping[str, float]:
        """Make `updates` gradient steps, each on a new batch from `draw`. Returns the losses."""

    def update_target(self) -> None: ...

    def network(self) -> Network: ...

    def save(self, folder: Path) -> None: ...

    def restore(self, folder: Path) -> None: ...
