"""What both trainers do with a Stable-Baselines3 model."""

from collections.abc import Mapping
from typing import Any

import torch
from stable_baselines3.common.logger import Logger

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
from orchestrator.toolkit.backends import TorchBridge, prepare_torch
from orchestrator_sb3.settings import build_model, with_options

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


class Model:
    def __init__(
        self, config: Config, spaces: Spaces, threads: int, initial: Network | None, **extra: Any
    ) -> None:
        prepare_torch(torch, threads)
        self._algo = config.algo
        self.sb3 = model = build_model(with_options(config, spaces) | extra, config, spaces)
        model.set_logger(Logger(None, []))
        if initial:
            self._bridge().write(initial)
            for name in ("q_net", "actor", "critic"):
                if target := getattr(model.policy, f"{name}_target", None):
                    target.load_state_dict(getattr(model.policy, name).state_dict())

    def follow_schedules(self, progress: float) -> None:
        model, algo = self.sb3, self._algo
        model.lr_schedule = lambda _: value_at(algo.learning_rate, progress)
        if isinstance(algo, ActorCritic):
            model.ent_coef = value_at(algo.entropy_coefficient, progress)
        if isinstance(algo, PPO):
            model.clip_range = lambda _: value_at(algo.clip_range, progress)
        if isinstance(algo, DQN):
            model.exploration_rate = epsilon = value_at(algo.epsilon, progress)
            model.exploration_schedule = lambda _: epsilon

    def losses(self) -> Mapping[str, float]:
        """Of the updates since the last call."""
        model, algo = self.sb3, self._algo
        logged = model.logger.name_to_value
        names = _LOSSES | {"loss": "value"} if isinstance(algo, DQN) else _LOSSES
        losses = {
            ours: float(logged[f"train/{key}"])
            for key, ours in names.items()
            if f"train/{key}" in logged
        }
        logged.clear()
        if "entropy" in losses:
            losses["entropy"] *= -1
        return losses

    def network(self) -> Network:
        return self._bridge().read(lambda x: self.sb3.policy.predict(x, deterministic=True)[0])

    def _bridge(self) -> TorchBridge:
        policy, algo = self.sb3.policy, self._algo
        if isinstance(algo, DQN):
            return TorchBridge("q_values", [policy.q_net])
        if isinstance(algo, ContinuousControl):
            is_image = len(policy.observation_space.shape) == 3
            actor, critics = policy.actor, [] if is_image else policy.critic.q_networks
            if isinstance(algo, SAC):
                layers = [actor.features_extractor, actor.latent_pi, actor.mu]
                return TorchBridge(
                    "squashed_gaussian", layers, critics[:1], actor.log_std, critics[1:2]
                )
            layers = [actor.features_extractor, actor.mu]
            return TorchBridge("deterministic", layers, critics[:1], twin=critics[1:2])
        log_std = getattr(policy, "log_std", None)
        return TorchBridge(
            "categorical" if log_std is None else "gaussian",
            [policy.pi_features_extractor, policy.mlp_extractor.policy_net, policy.action_net],
            [policy.vf_features_extractor, policy.mlp_extractor.value_net, policy.value_net],
            log_std,
        )
