"""RLModules with the layers and the initial weights that the SB3 backend has."""

import copy
import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import gymnasium as gym
import torch
from ray.rllib.algorithms.dqn import dqn_learner as dqn
from ray.rllib.algorithms.sac.sac_learner import QF_TWIN_PREDS
from ray.rllib.core.columns import Columns
from ray.rllib.core.distribution.torch import torch_distribution as distributions
from ray.rllib.core.rl_module.apis import (
    TARGET_NETWORK_ACTION_DIST_INPUTS,
    QNetAPI,
    TargetNetworkAPI,
    ValueFunctionAPI,
)
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import Tensor, nn

from orchestrator import Spaces
from orchestrator.toolkit.backends import TORCH_ACTIVATIONS, TorchBridge
from orchestrator.toolkit.networks import UserEncoder, masked, nature_cnn, split_masks

Batch = dict[str, Any]
CRITIC_INPUTS = "critic_inputs"
"""In a group's batch: the observation, and after it the state if the critic is centralized."""


def _frozen_copy(network: nn.Module) -> nn.Module:
    return copy.deepcopy(network).requires_grad_(False).eval()


def with_spread(outputs: Tensor, log_std: Tensor | None) -> Tensor:
    return outputs if log_std is None else torch.cat([outputs, log_std.expand_as(outputs)], -1)


class Module(TorchRLModule):
    """`model_config` holds `algo` and `spaces`."""

    random_share = 0.0
    """How often an off-policy module explores with a uniformly random action."""
    noise: Callable[[], Any] | None = None

    def bridge(self) -> TorchBridge:
        raise NotImplementedError

    def best_actions(self, batch: Batch) -> Tensor:
        raise NotImplementedError

    @property
    def _algo(self) -> Any:
        return self.model_config["algo"]

    @property
    def _spaces(self) -> Spaces:
        spaces: Spaces = self.model_config["spaces"]
        return spaces

    def _inputs(self, observations: Tensor) -> Tensor:
        return split_masks(self._spaces, observations)[0]

    def _outputs(self, network: nn.Module, observations: Tensor) -> Tensor:
        """Logits or values of actions, or the mean of continuous ones."""
        inputs, allowed = split_masks(self._spaces, observations)
        return masked(network(inputs), allowed)

    def _encoder(self) -> tuple[nn.Sequential, int]:
        """What turns an observation into a vector, and that vector's size."""
        if self._algo.encoder:
            encoder = UserEncoder(self._spaces, self._algo.encoder)
            return nn.Sequential(encoder), encoder.features_dim
        shape = self._spaces.input_shape
        return (nn.Sequential(), shape[0]) if len(shape) == 1 else (nature_cnn(shape, 512), 512)

    def _dense(self, inputs: int, outputs: int | None, is_critic: bool = False) -> nn.Sequential:
        own = self._algo.critic_hidden_sizes if is_critic else None
        sizes, layers = (
            [inputs, *(self._algo.hidden_sizes if own is None else own)],
            nn.Sequential(),
        )
        activation = getattr(nn, TORCH_ACTIVATIONS[self._algo.activation])
        for before, after in pairwise(sizes):
            layers.extend([nn.Linear(before, after), activation()])
        return layers.append(nn.Linear(sizes[-1], outputs)) if outputs else layers

    def _network(self, outputs: int, is_critic: bool = False) -> nn.Sequential:
        if self._algo.actor and not is_critic:
            return nn.Sequential(UserEncoder(self._spaces, self._algo.actor))
        encoder, size = self._encoder()
        size += self._spaces.state_size if is_critic else 0
        return encoder + self._dense(size, outputs, is_critic)


class ActorCritic(Module, ValueFunctionAPI):
    def setup(self) -> None:
        space = self.action_space
        self.log_std: nn.Parameter | None = None
        if isinstance(space, gym.spaces.Box):
            self._counts, self.action_dist_cls = [space.shape[0]], distributions.TorchDiagGaussian
            self.log_std = nn.Parameter(torch.full(space.shape, math.log(self._algo.initial_std)))
        elif isinstance(space, gym.spaces.Discrete):
            self._counts, self.action_dist_cls = [int(space.n)], distributions.TorchCategorical
        else:
            self._counts = space.nvec.tolist()
            several = distributions.TorchMultiCategorical
            self.action_dist_cls = several.get_partial_dist_cls(input_lens=self._counts)
        self.actor = self._network(sum(self._counts))
        self.critic = self._network(1, is_critic=True)
        for network, last_gain in ((self.actor, 0.01), (self.critic, 1.0)):
            for layer in network:
                if isinstance(layer, nn.Linear | nn.Conv2d) and layer.bias is not None:
                    gain = last_gain if layer is network[-1] else math.sqrt(2)
                    nn.init.orthogonal_(layer.weight, gain)
                    nn.init.zeros_(layer.bias)

    def _distribution_inputs(
        self, actor: nn.Module, log_std: Tensor | None, batch: Batch
    ) -> Tensor:
        return with_spread(self._outputs(actor, batch[Columns.OBS]), log_std)

    def _forward(self, batch: Batch, **kwargs: Any) -> Batch:
        inputs = self._distribution_inputs(self.actor, self.log_std, batch)
        return {Columns.ACTION_DIST_INPUTS: inputs}

    def compute_values(self, batch: Batch, embeddings: Any = None) -> Tensor:
        values: Tensor = self._inputs(batch[Columns.OBS])
        if size := self._spaces.state_size:
            encoder, layers = self._critic_parts()
            values = layers(torch.cat([encoder(values), batch[CRITIC_INPUTS][:, -size:]], -1))
        else:
            values = self.critic(values)
        return values.squeeze(-1)

    def _critic_parts(self) -> tuple[Callable[[Tensor], Tensor], Callable[[Tensor], Tensor]]:
        """The critic's encoder and its dense layers. A centralized critic appends the state to the
        encoder's output."""
        return (
            (self.critic[0], self.critic[1:])
            if self._algo.encoder
            else (nn.Identity(), self.critic)
        )

    def best_actions(self, batch: Batch) -> Tensor:
        inputs = self.forward_inference(batch)[Columns.ACTION_DIST_INPUTS]
        actions: Tensor = self.action_dist_cls.from_logits(inputs).to_deterministic().sample()
        return actions

    def bridge(self) -> TorchBridge:
        head: Any = "categorical" if self.log_std is None else "gaussian"
        shape = self._spaces.input_shape
        return TorchBridge(head, [self.actor], [self.critic], self.log_std, shape=shape)


class ActorCriticWithTarget(ActorCritic, TargetNetworkAPI):
    def _policy(self) -> nn.ModuleList:
        spread = [] if self.log_std is None else [self.log_std]
        return nn.ModuleList([self.actor, nn.ParameterList(spread)])

    def make_target_networks(self) -> None:
        self.target: Any = _frozen_copy(self._policy())

    def get_target_network_pairs(self) -> list[tuple[nn.Module, nn.Module]]:
        return [(self._policy(), self.target)]

    def forward_target(self, batch: Batch) -> Batch:
        actor, spread = self.target
        inputs = self._distribution_inputs(actor, next(iter(spread), None), batch)
        return {TARGET_NETWORK_ACTION_DIST_INPUTS: inputs}


class QNetwork(Module, QNetAPI, TargetNetworkAPI):
    def setup(self) -> None:
        self.q = self._network(int(self.action_space.n))

    def make_target_networks(self) -> None:
        self.target = _frozen_copy(self.q)

    def get_target_network_pairs(self) -> list[tuple[nn.Module, nn.Module]]:
        return [(self.q, self.target)]

    def compute_q_values(self, batch: Batch) -> Batch:
        return {dqn.QF_PREDS: self._outputs(self.q, batch[Columns.OBS])}

    def forward_target(self, batch: Batch) -> Batch:
        return {dqn.QF_PREDS: self._outputs(self.target, batch[Columns.OBS])}

    def best_actions(self, batch: Batch) -> Tensor:
        return torch.argmax(self.compute_q_values(batch)[dqn.QF_PREDS], -1)

    def _forward(self, batch: Batch, **kwargs: Any) -> Batch:
        best = self.best_actions(batch)
        explores = torch.rand(best.shape) < self.random_share
        if (allowed := split_masks(self._spaces, batch[Columns.OBS])[1]) is None:
            random = torch.randint_like(best, self.action_space.n)
        else:
            random = torch.multinomial(allowed.float(), 1)[:, 0]
        return {Columns.ACTIONS: random.where(explores, best)}

    def _forward_train(self, batch: Batch, **kwargs: Any) -> Batch:
        following = {Columns.OBS: batch[Columns.NEXT_OBS]}
        outputs = self.compute_q_values(batch)
        with torch.no_grad():
            outputs[dqn.QF_TARGET_NEXT_PREDS] = self.forward_target(following)[dqn.QF_PREDS]
            if self.model_config["double_q"]:
                outputs[dqn.QF_NEXT_PREDS] = self.compute_q_values(following)[dqn.QF_PREDS]
        return outputs

    def bridge(self) -> TorchBridge:
        return TorchBridge("q_values", [self.q], shape=self._spaces.input_shape)


class SoftActorCritic(Module, QNetAPI, TargetNetworkAPI):
    """RLlib's SAC learner finds the networks by these attribute names."""

    def setup(self) -> None:
        (actions,), (encoder, size) = self.action_space.shape, self._encoder()
        self.action_dist_cls = distributions.TorchSquashedGaussian
        self.pi_encoder, hidden = (
            encoder + self._dense(size, None),
            [size, *self._algo.hidden_sizes][-1],
        )
        self.pi = nn.ModuleList([nn.Linear(hidden, actions), nn.Linear(hidden, actions)])
        (self.qf_encoder, size), (self.qf_twin_encoder, _) = self._encoder(), self._encoder()
        self.qf, self.qf_twin = (self._dense(size + actions, 1, is_critic=True) for _ in range(2))

    def _critics(self) -> nn.ModuleList:
        return nn.ModuleList([self.qf_encoder, self.qf, self.qf_twin_encoder, self.qf_twin])

    def make_target_networks(self) -> None:
        self.target = _frozen_copy(self._critics())

    def get_target_network_pairs(self) -> list[tuple[nn.Module, nn.Module]]:
        return [(self._critics(), self.target)]

    def _both(self, critics: Any, observations: Tensor, actions: Tensor) -> list[Tensor]:
        inputs, (encoder, head, twin_encoder, twin_head) = self._inputs(observations), critics
        pairs = (encoder, head), (twin_encoder, twin_head)
        return [q(torch.cat([encode(inputs), actions], -1)).squeeze(-1) for encode, q in pairs]

    def compute_q_values(self, batch: Batch) -> Tensor:
        return torch.min(*self._both(self._critics(), batch[Columns.OBS], batch[Columns.ACTIONS]))

    def forward_target(self, batch: Batch) -> Tensor:
        return torch.min(*self._both(self.target, batch[Columns.OBS], batch[Columns.ACTIONS]))

    def _distribution(self, observations: Tensor) -> Any:
        hidden = self.pi_encoder(self._inputs(observations))
        mean, log_std = (head(hidden) for head in self.pi)
        return self.action_dist_cls(mean, log_std.clamp(-20, 2).exp())

    def best_actions(self, batch: Batch) -> Tensor:
        return torch.tanh(self._distribution(batch[Columns.OBS]).loc)

    def _forward(self, batch: Batch, **kwargs: Any) -> Batch:
        actions = self._distribution(batch[Columns.OBS]).sample()
        if self.random_share:
            actions.uniform_(-1, 1)
        if self.noise:
            actions = (actions + torch.from_numpy(self.noise())).clamp(-1, 1)
        return {Columns.ACTIONS: actions}

    def _forward_train(self, batch: Batch, **kwargs: Any) -> Batch:
        observations, following = batch[Columns.OBS], batch[Columns.NEXT_OBS]
        critics = self._critics()
        first, second = self._both(critics, observations, batch[Columns.ACTIONS])
        actions, log_probabilities = self._distribution(observations).rsample_and_logp()
        learning = [weight for weight in critics.parameters() if weight.requires_grad]
        for weight in learning:  # The actor's loss must not train them.
            weight.requires_grad_(False)
        values = torch.min(*self._both(critics, observations, actions))
        for weight in learning:
            weight.requires_grad_(True)
        with torch.no_grad():
            next_actions, next_log_probabilities = self._distribution(following).sample_and_logp()
            targets = self.forward_target({Columns.OBS: following, Columns.ACTIONS: next_actions})
        return {
            dqn.QF_PREDS: first,
            QF_TWIN_PREDS: second,
            "q_curr": values,
            "logp_resampled": log_probabilities,
            "q_target_next": targets,
            "logp_next_resampled": next_log_probabilities,
        }

    def bridge(self) -> TorchBridge:
        encoders = [self.qf_encoder, self.qf_twin_encoder] if len(self.qf_encoder) else []
        actor, own = (
            [self.pi_encoder, self.pi[0]],
            ([self.qf_twin], self._spaces.input_shape, encoders),
        )
        return TorchBridge("squashed_gaussian", actor, [self.qf], self.pi[1], *own)
