"""The `algo.*` keys: one schema per algorithm, with one meaning on every backend.

Networks are separate for actor and critic, with `hidden_sizes` each. Images first go through the
convolutions of Mnih et al. (2015). Every count of steps is in environment steps.
"""

from dataclasses import dataclass, field
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from orchestrator.schedules import Schedule

Activation = Literal["tanh", "relu", "leaky_relu", "elu", "silu"]
Count = Annotated[int, Field(ge=1, le=100_000_000)]
Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
Sizes = Annotated[list[Annotated[int, Field(ge=1, le=8192)]], Field(min_length=1, max_length=16)]


@dataclass
class Algorithm:
    name: ClassVar[str]
    gamma: Share = 0.99
    learning_rate: Schedule = 1e-3
    hidden_sizes: Sizes = field(default_factory=lambda: [64, 64])
    activation: Activation = "tanh"
    reward_scale: Positive = 1.0
    rollout_steps: Count = 32
    """Steps of each env copy between two rounds of updates."""


@dataclass
class ActorCritic(Algorithm):
    entropy_coefficient: Schedule = 0.0
    value_coefficient: Annotated[float, Field(ge=0)] = 0.5
    max_grad_norm: Positive = 0.5
    initial_std: Annotated[float, Field(gt=0, le=10)] = 1.0
    """The deviation that continuous actions start with, where they span -1 to 1."""


@dataclass
class PPO(ActorCritic):
    name = "ppo"
    rollout_steps: Count = 128
    gae_lambda: Share = 0.95
    clip_range: Schedule = 0.2
    epochs: Count = 10
    minibatch_size: Annotated[int, Field(ge=2, le=100_000_000)] = 256
    kl_stop: Positive | None = None
    """End a round of updates early once the KL divergence passes 1.5 times this."""
    kl_penalty_target: Positive | None = None
    """Add a KL penalty whose weight adapts to hold the divergence near this."""


@dataclass
class A2C(ActorCritic):
    name = "a2c"
    learning_rate: Schedule = 7e-4
    rollout_steps: Count = 5
    gae_lambda: Share = 1.0


@dataclass
class IMPALA(ActorCritic):
    name = "impala"
    learning_rate: Schedule = (5e-3, 0.0)
    rollout_steps: Count = 16
    entropy_coefficient: Schedule = 0.01
    max_grad_norm: Positive = 40.0


@dataclass
class APPO(IMPALA):
    name = "appo"
    learning_rate: Schedule = 1e-3
    rollout_steps: Count = 32
    clip_range: Schedule = 0.4
    epochs: Count = 2


@dataclass
class OffPolicy(Algorithm):
    hidden_sizes: Sizes = field(default_factory=lambda: [128, 128])
    activation: Activation = "relu"
    rollout_steps: Count = 1
    buffer_size: Count = 100_000
    batch_size: Count = 128
    learning_starts: Annotated[int, Field(ge=0)] = 1000
    """Steps of uniformly random actions before the first update."""
    updates_per_step: Annotated[float, Field(gt=0, le=100)] = 1.0
    """Gradient steps per environment step."""

    def updates_for(self, steps: int) -> int:
        return max(1, round(self.updates_per_step * steps))


@dataclass
class DQN(OffPolicy):
    name = "dqn"
    learning_rate: Schedule = (4e-3, 0.0)
    rollout_steps: Count = 32
    updates_per_step: Annotated[float, Field(gt=0, le=100)] = 0.25
    epsilon: Schedule = field(default_factory=lambda: [(0.0, 1.0), (0.16, 0.1)])
    target_update_every: Count = 256
    """Steps between copies to the target network, which are made before a round of updates."""
    max_grad_norm: Positive = 10.0


@dataclass
class ContinuousControl(OffPolicy):
    tau: Share = 0.005
    """The share of the way that target networks move at each of their updates."""
    action_noise: Literal["none", "normal", "ou"] = "none"
    noise_sigma: Positive = 0.1
    """The deviation of the noise drawn at each step, where actions span -1 to 1."""
    noise_theta: Share = 0.15
    """The share of Ornstein-Uhlenbeck noise that fades at each step."""


@dataclass
class SAC(ContinuousControl):
    name = "sac"
    initial_temperature: Positive = 1.0
    target_entropy: float | None = None
    """By default minus the number of action values."""


@dataclass
class TD3(ContinuousControl):
    name = "td3"
    action_noise: Literal["none", "normal", "ou"] = "normal"
    policy_delay: Count = 2
    target_noise: Annotated[float, Field(ge=0)] = 0.2
    target_noise_clip: Annotated[float, Field(ge=0)] = 0.5
