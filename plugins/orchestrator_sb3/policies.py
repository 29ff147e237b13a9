"""What we add to SB3's policies: the user's modules, masks, and a quicker LSTM."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn

from orchestrator import Spaces
from orchestrator.toolkit.networks import UserEncoder, masked, nature_cnn, split_masks


class Extractor(BaseFeaturesExtractor):
    """Takes the mask off an observation, and encodes the rest."""

    allowed: Tensor | None = None
    """The mask of the latest batch."""

    def __init__(
        self, observation_space: gym.Space[Any], spaces: Spaces, encoder: Mapping[str, Any] | None
    ) -> None:
        inner: nn.Module
        if encoder:
            size = (inner := UserEncoder(spaces, encoder)).features_dim
        elif len(spaces.input_shape) == 3:
            inner = nature_cnn(spaces.input_shape, size := 512)
        else:
            inner, (size,) = nn.Identity(), spaces.input_shape
        super().__init__(observation_space, size)
        self._spaces, self.encoder = spaces, inner

    def forward(self, observations: Tensor) -> Tensor:
        inputs, self.allowed = split_masks(self._spaces, observations)
        features: Tensor = self.encoder(inputs)
        return features


def encoder_of(extractor: nn.Module) -> nn.Module:
    return extractor.encoder if isinstance(extractor, Extractor) else extractor


def replace_actor(policy: Any, spaces: Spaces, actor: Mapping[str, Any]) -> None:
    """The user's module takes the place of the extractor, and no layer follows it."""
    if hasattr(policy, "action_net"):
        policy.pi_features_extractor.encoder = UserEncoder(spaces, actor)
        policy.mlp_extractor.policy_net, policy.action_net = nn.Sequential(), nn.Identity()
        trained = policy
    else:
        for network in (policy.q_net, policy.q_net_target):
            network.features_extractor.encoder = UserEncoder(spaces, actor)
            network.q_net = nn.Identity()
        policy.q_net_target.load_state_dict(policy.q_net.state_dict())
        policy.q_net_target.set_training_mode(False)
        trained = policy.q_net
    policy.to(policy.optimizer.param_groups[0]["params"][0].device)
    policy.optimizer = policy.optimizer_class(
        trained.parameters(), lr=policy.optimizer.defaults["lr"], **policy.optimizer_kwargs
    )


def apply_masks(policy: Any) -> None:
    """Forbidden actions lose their logits or values, in acting, in learning and in the targets.

    sb3-contrib's MaskablePPO does this for PPO alone, and not with memory.
    """

    def follow(extractor: Extractor, last: nn.Module) -> None:
        def hook(_: nn.Module, __: Any, outputs: Tensor) -> Tensor:
            assert extractor.allowed is not None
            quantiles = outputs.shape[1] // extractor.allowed.shape[1]
            return masked(outputs, extractor.allowed.repeat(1, quantiles))

        last.register_forward_hook(hook)

    if hasattr(policy, "action_net"):
        follow(policy.pi_features_extractor, policy.action_net)
    for name in ("q_net", "quantile_net"):
        for network in (getattr(policy, name, None), getattr(policy, f"{name}_target", None)):
            if network is not None:
                follow(network.features_extractor, getattr(network, name))


class LstmPolicy(RecurrentActorCriticPolicy):
    @staticmethod
    def _process_sequence(
        features: Tensor, lstm_states: Any, episode_starts: Tensor, lstm: nn.LSTM
    ) -> Any:
        """sb3-contrib takes a step at a time if any sequence begins an episode, as most batches
        have one that does. Clearing those states first gives the same in one call."""
        starts = episode_starts.reshape(lstm_states[0].shape[1], -1).clone()
        states: Any = tuple((1 - starts[None, :, :1]) * state for state in lstm_states)
        starts[:, 0] = 0
        return RecurrentActorCriticPolicy._process_sequence(features, states, starts, lstm)


def as_log_std(parameter: Any) -> Any:
    """With `use_expln`, gSDE's deviation grows as the logarithm of a parameter above 0."""
    return np.where(parameter > 0, np.log1p(np.log1p(np.abs(parameter))), parameter)


def as_expln_parameter(log_std: Any) -> Any:
    return np.where(log_std > 0, np.expm1(np.expm1(log_std)), log_std)
