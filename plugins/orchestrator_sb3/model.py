"""What both trainers do with a Stable-Baselines3 model."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.logger import KVWriter, Logger
from stable_baselines3.common.utils import ConstantSchedule

from orchestrator import (
    DQN,
    PPO,
    SAC,
    ActorCritic,
    Config,
    ContinuousControl,
    Network,
    Spaces,
    value_at,
)
from orchestrator.toolkit.backends import AddedState, TorchBridge, prepare_torch
from orchestrator.toolkit.envs import Array
from orchestrator_sb3.policies import as_expln_parameter, as_log_std, encoder_of
from orchestrator_sb3.settings import (
    arguments,
    build_model,
    library_class,
    model_class,
    with_options,
)

_LOSSES = {
    "policy_gradient_loss": "policy",
    "policy_loss": "policy",
    "actor_loss": "policy",
    "value_loss": "value",
    "critic_loss": "value",
    "entropy_loss": "entropy",
    "approx_kl": "kl",
    "ent_coef": "temperature",
}
_SET_LATER = {"_logger", "_vec_normalize_env"}
"""Attributes that we set after building a model. They must not count as a subclass's state."""


class _Numbers(KVWriter):
    """Keeps the latest of each number that SB3's logger is given."""

    def __init__(self) -> None:
        self.latest: dict[str, float] = {}

    def write(self, key_values: dict[str, Any], key_excluded: Any, step: int = 0) -> None:
        for key, value in key_values.items():
            if isinstance(value, Real | np.bool_) or getattr(value, "shape", None) in ((), (1,)):
                self.latest[key] = float(value.item() if hasattr(value, "item") else value)


class Model:
    def __init__(
        self, config: Config, spaces: Spaces, threads: int, initial: Network | None, **extra: Any
    ) -> None:
        prepare_torch(torch, threads)
        backend, copies = vars(config.backend), config.env.num_envs
        self._algo, self._spaces, self._numbers = config.algo, spaces, _Numbers()
        self.is_custom = bool(backend["algorithm_class"] or backend["callbacks"])
        """Whether the user's code takes part."""
        has_state = self.is_custom or "replay_buffer_class" in backend["options"]
        # Build a plain model to find the attributes that the user's classes add. Do it first,
        # because building seeds torch.
        plain = has_state and build_model(
            library_class(config), arguments(config, spaces), copies, spaces, config.algo.actor
        )
        settings = with_options(config, spaces) | extra
        self.sb3 = model = build_model(
            model_class(config), settings, copies, spaces, config.algo.actor
        )
        model.set_logger(Logger(None, [self._numbers]))
        self._added = _added_states(model, plain) if plain else []
        if initial:
            self._write(initial)

    def _write(self, network: Network) -> None:
        policy = self.sb3.policy
        if self._uses_expln():
            network = replace(network, gsde_log_std=as_expln_parameter(network.gsde_log_std))
        self._bridge().write(network)
        for name in ("q_net", "quantile_net", "actor", "critic"):
            if target := getattr(policy, f"{name}_target", None):
                target.load_state_dict(getattr(policy, name).state_dict())

    def follow_schedules(self, progress: float) -> None:
        """Set the scheduled values. Constants are left alone, so the user's code may change
        them."""
        model, algo = self.sb3, self._algo
        model._current_progress_remaining = 1 - progress
        if not isinstance(algo.learning_rate, Real):
            model.lr_schedule = ConstantSchedule(value_at(algo.learning_rate, progress))
        if isinstance(algo, ActorCritic) and not isinstance(algo.entropy_coefficient, Real):
            model.ent_coef = value_at(algo.entropy_coefficient, progress)
        if isinstance(algo, PPO) and not isinstance(algo.clip_range, Real):
            model.clip_range = ConstantSchedule(value_at(algo.clip_range, progress))
        if isinstance(algo, DQN):
            model.exploration_rate = value_at(algo.epsilon, progress)
            model.exploration_schedule = ConstantSchedule(model.exploration_rate)

    def losses(self) -> Mapping[str, float]:
        """The losses of the updates since the last call."""
        self.sb3.logger.dump()
        names = _LOSSES | {"loss": "value"} if isinstance(self._algo, DQN) else _LOSSES
        logged = self._numbers.latest
        losses = {
            ours: logged.pop(f"train/{key}")
            for key, ours in names.items()
            if f"train/{key}" in logged
        }
        if "entropy" in losses:
            losses["entropy"] *= -1
        return losses

    def logged(self) -> Mapping[str, float]:
        logged, self._numbers.latest = self._numbers.latest, {}
        return logged if self.is_custom else {}

    def get_state(self) -> dict[str, Any]:
        return {"parameters": self.sb3.get_parameters(), "added": [x.save() for x in self._added]}

    def set_state(self, state: Mapping[str, Any]) -> None:
        self.sb3.set_parameters(state["parameters"], device=self.sb3.device)
        for added, saved in zip(self._added, state.get("added", ()), strict=True):
            added.restore(saved)

    def network(self) -> Network:
        network = self._bridge().read(lambda inputs: best_actions(self.sb3, inputs))
        if self._uses_expln():
            network = replace(network, gsde_log_std=as_log_std(network.gsde_log_std))
        return network

    def _uses_expln(self) -> bool:
        return bool(self.sb3.use_sde and self.sb3.policy_kwargs.get("use_expln"))

    def _bridge(self) -> TorchBridge:
        policy, algo, shape = self.sb3.policy, self._algo, self._spaces.input_shape
        if isinstance(algo, DQN):
            name = "q_net" if hasattr(policy, "q_net") else "quantile_net"
            values = getattr(policy, name)
            steps = [encoder_of(values.features_extractor), getattr(values, name)]
            return TorchBridge("q_values", steps[:1] if algo.actor else steps, shape=shape)
        if isinstance(algo, ContinuousControl):
            actor, critics = policy.actor, policy.critic.q_networks
            encoders = [encoder_of(policy.critic.features_extractor)] * 2
            encoders = encoders if algo.encoder or len(shape) == 3 else []
            first, own = encoder_of(actor.features_extractor), (critics[1:2], shape, encoders)
            if isinstance(algo, SAC):
                steps = [first, actor.latent_pi, actor.mu]
                return TorchBridge("squashed_gaussian", steps, critics[:1], actor.log_std, *own)
            return TorchBridge("deterministic", [first, actor.mu], critics[:1], None, *own)
        log_std, dense = getattr(policy, "log_std", None), policy.mlp_extractor
        actor = [encoder_of(policy.pi_features_extractor), dense.policy_net, policy.action_net]
        critic = [encoder_of(policy.vf_features_extractor), dense.value_net, policy.value_net]
        if hasattr(policy, "lstm_actor"):
            actor.insert(1, policy.lstm_actor)
            critic.insert(1, policy.lstm_critic)
        head: Any = "categorical" if log_std is None else "gaussian"
        return TorchBridge(head, actor[:1] if algo.actor else actor, critic, log_std, shape=shape)


def best_actions(model: Any, observations: Array) -> Array:
    """A model with memory reads the rows as the steps of one episode."""
    if not hasattr(model.policy, "lstm_actor"):
        return np.asarray(model.policy.predict(observations, deterministic=True)[0])
    actions, state = [], None
    for observation in observations:
        action, state = model.policy.predict(observation, state, deterministic=True)
        actions.append(action)
    return np.array(actions)


def _added_states(model: Any, plain: Any) -> list[AddedState]:
    policy = model.policy
    shared = [model, model.logger, *policy.modules(), *policy.parameters()]
    shared += [getattr(part, "optimizer", None) for part in policy.modules()]
    states = [AddedState(model, vars(plain).keys() | _SET_LATER, shared)]
    if (buffer := getattr(model, "replay_buffer", None)) is not None:
        shared.append(buffer)
        states.append(AddedState(buffer, set(vars(plain.replay_buffer)), shared))
    return states
