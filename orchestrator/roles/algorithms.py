"""The `algo.*` keys: one schema per algorithm, with one meaning on every backend.

Actor and critic each have their own encoder, then any memory, then dense layers. The default
encoder for images is the CNN of Mnih et al. (2015). Every count of steps is in environment steps.

A plugin adds an algorithm with a subclass, which its `conf/algo/cem.yaml` names in `_target_`:

    @dataclass
    class CrossEntropy(Algorithm):
        name = "cem"
        elite_share: float = 0.25  # the key algo.elite_share
"""

from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from orchestrator.roles.schedules import Schedule
from orchestrator.support.errors import UserError

NESTED_IMAGE_ENCODER = "orchestrator.toolkit.networks.CombinedCnn"
Activation = Literal["tanh", "relu", "leaky_relu", "elu", "silu", "gelu"]
Count = Annotated[int, Field(ge=1, le=100_000_000)]
Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
Width = Annotated[int, Field(ge=1, le=8192)]
Sizes = Annotated[list[Width], Field(max_length=16)]


@dataclass
class Algorithm:
    name: ClassVar[str]
    has_critic: ClassVar[bool] = False
    """Whether its policies must give values. The conformance suite holds backends to this."""
    gamma: Share = 0.99
    """The discount."""
    learning_rate: Schedule = 1e-3
    """Of every optimiser."""
    hidden_sizes: Sizes = field(default_factory=lambda: [64, 64])
    """Of the actor and of the critic, which share no layer."""
    activation: Activation = "tanh"
    """Of the hidden layers."""
    reward_scale: Positive = 1.0
    """A factor on the rewards that are learnt from."""
    rollout_steps: Count = 32
    """Steps of each env copy between two rounds of updates."""
    critic_hidden_sizes: Sizes | None = field(default=None, kw_only=True)
    """The critic's, where they differ from `hidden_sizes`."""
    encoder: dict[str, Any] | None = field(default=None, kw_only=True)
    """Your torch module before the dense layers, as `{_target_:module.Class,key:value}`."""
    actor: dict[str, Any] | None = field(default=None, kw_only=True)
    """Your whole actor, named likewise. It gives each action's logit, value or mean."""


@dataclass
class ActorCritic(Algorithm):
    has_critic = True
    entropy_coefficient: Schedule = 0.0
    """The weight of the entropy bonus."""
    value_coefficient: Annotated[float, Field(ge=0)] = 0.5
    """The weight of the mean squared value error."""
    max_grad_norm: Positive = 0.5
    """The limit of the gradient's global norm."""
    initial_std: Annotated[float, Field(gt=0, le=10)] = 1.0
    """The deviation that continuous actions start with, where they span -1 to 1."""


@dataclass
class PPO(ActorCritic):
    name = "ppo"
    rollout_steps: Count = 128
    gae_lambda: Share = 0.95
    """Of generalised advantage estimation."""
    clip_range: Schedule = 0.2
    """Of the probability ratio."""
    epochs: Count = 10
    """Passes over a rollout."""
    minibatch_size: Annotated[int, Field(ge=2, le=100_000_000)] = 256
    """At most a whole rollout."""
    kl_stop: Positive | None = None
    """On sb3: end a round of updates early once the KL divergence passes 1.5 times this."""
    kl_penalty_target: Positive | None = None
    """On rllib: add a KL penalty whose weight adapts to hold the divergence near this."""
    memory: Literal["none", "lstm"] = field(default="none", kw_only=True)
    """A recurrent layer between the encoder and the dense layers."""
    memory_size: Width = field(default=64, kw_only=True)
    """Its units."""


@dataclass
class A2C(ActorCritic):
    name = "a2c"
    learning_rate: Schedule = 7e-4
    rollout_steps: Count = 5
    gae_lambda: Share = 1.0
    """Of generalised advantage estimation."""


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
    """Of the probability ratio."""
    epochs: Count = 2
    """Passes over a rollout."""


@dataclass
class OffPolicy(Algorithm):
    has_critic = True
    hidden_sizes: Sizes = field(default_factory=lambda: [128, 128])
    activation: Activation = "relu"
    rollout_steps: Count = 1
    buffer_size: Count = 100_000
    """Steps in the uniform replay buffer."""
    batch_size: Count = 128
    """Steps in an update."""
    learning_starts: Annotated[int, Field(ge=0)] = 1000
    """Steps of uniformly random actions before the first update."""
    updates_per_step: Annotated[float, Field(gt=0, le=100)] = 1.0
    """Gradient steps per environment step. A rollout must come to nearly a whole number."""

    def updates_for(self, steps: int) -> int:
        return max(1, round(self.updates_per_step * steps))


@dataclass
class DQN(OffPolicy):
    name = "dqn"
    learning_rate: Schedule = (4e-3, 0.0)
    rollout_steps: Count = 32
    updates_per_step: Annotated[float, Field(gt=0, le=100)] = 0.25
    epsilon: Schedule = field(default_factory=lambda: [(0.0, 1.0), (0.16, 0.1)])
    """The share of random actions."""
    target_update_every: Count = 256
    """Steps between copies to the target network, which are made before a round of updates."""
    max_grad_norm: Positive = 10.0
    """The limit of the gradient's global norm."""


@dataclass
class QRDQN(DQN):
    name = "qrdqn"
    quantiles: Annotated[int, Field(ge=1, le=1000)] = 25
    """Of each action's return (Dabney et al., 2018)."""


@dataclass
class ContinuousControl(OffPolicy):
    tau: Share = 0.005
    """The share of the way that target networks move at each of their updates."""
    action_noise: Literal["none", "normal", "ou"] = "none"
    """Added while exploring; `ou` is Ornstein-Uhlenbeck noise, restarted with each episode."""
    noise_sigma: Positive = 0.1
    """The deviation of the noise drawn at each step, where actions span -1 to 1."""
    noise_theta: Share = 0.15
    """The share of Ornstein-Uhlenbeck noise that fades at each step."""


@dataclass
class SAC(ContinuousControl):
    name = "sac"
    initial_temperature: Positive = 1.0
    """The temperature is learnt from here."""
    target_entropy: float | None = None
    """By default minus the number of action values."""
    learn_temperature: bool = field(default=True, kw_only=True)
    """If false, it stays at `initial_temperature`."""


@dataclass
class TQC(SAC):
    name = "tqc"
    quantiles: Annotated[int, Field(ge=1, le=1000)] = 25
    """Of the return, in each critic (Kuznetsov et al., 2020)."""
    dropped_quantiles: Annotated[int, Field(ge=0)] = 2
    """The highest of each critic, which are left out of the target."""

    def __post_init__(self) -> None:
        if self.dropped_quantiles >= self.quantiles:
            raise UserError(
                f"algo.dropped_quantiles={self.dropped_quantiles} leaves none of "
                f"algo.quantiles={self.quantiles}. Lower it."
            )


@dataclass
class TD3(ContinuousControl):
    name = "td3"
    action_noise: Literal["none", "normal", "ou"] = "normal"
    policy_delay: Count = 2
    """Updates of the critics for each of the actor (Fujimoto et al., 2018)."""
    target_noise: Annotated[float, Field(ge=0)] = 0.2
    """The deviation of the noise on the target's actions."""
    target_noise_clip: Annotated[float, Field(ge=0)] = 0.5
    """The limit of that noise."""
