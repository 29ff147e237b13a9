"""Drives a Stable-Baselines3 model one rollout at a time."""

import io
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.noise import VectorizedActionNoise

from orchestrator import GROUP, Job, Policy, value_at
from orchestrator.algorithms import DQN, PPO, SAC, ActorCritic, ContinuousControl, OffPolicy
from orchestrator.envs.training import TrainingEnv
from orchestrator.noise import ActionNoise
from orchestrator.policy.torch_bridge import TorchBridge
from orchestrator_sb3.settings import build_model, with_options
from orchestrator_sb3.vec_env import SameStepEnv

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
# What `model.save` leaves out or `model.load` starts afresh.
_STATE = (
    *("num_timesteps", "_n_updates", "_n_calls", "_episode_num", "exploration_rate"),
    *("_last_obs", "_last_original_obs", "_last_episode_starts", "action_space"),
)
_BUFFER_ROWS = ("observations", "next_observations", "actions", "rewards", "dones", "timeouts")


class _Noise(VectorizedActionNoise):
    def __init__(self, noise: ActionNoise, env: TrainingEnv) -> None:
        self.noise, self._env = noise, env

    def __call__(self) -> Any:
        return self.noise.draw(self._env.episode_starts)

    def reset(self, indices: Any = None) -> None:
        """SB3 calls this at every `learn`. The env knows when episodes really start."""


class Sb3Trainer:
    def __init__(self, job: Job) -> None:
        self._job, config, algo = job, job.config, job.config.algo
        torch.set_num_threads(job.threads)
        # A third of PPO's time on small networks. The core checks losses and weights for NaN.
        torch.distributions.Distribution.set_default_validate_args(False)
        settings = with_options(config, job.env.spaces)
        if isinstance(algo, ContinuousControl) and algo.action_noise != "none":
            (size,) = job.env.spaces.action.shape or ()
            noise = ActionNoise(algo, job.env.num_envs, size, config.seed)
            settings["action_noise"] = _Noise(noise, job.env)
        self._model = build_model(settings, config, job.env.spaces)
        self._model.env = SameStepEnv(job.env)
        self._model.set_logger(Logger(None, []))
        if job.initial:
            self._bridge().write(job.initial)
            for name in ("q_net", "actor", "critic"):
                if target := getattr(self._model.policy, f"{name}_target", None):
                    target.load_state_dict(getattr(self._model.policy, name).state_dict())

    def step(self) -> Mapping[str, float]:
        model, algo, progress = self._model, self._job.config.algo, self._job.progress
        model.lr_schedule = lambda _: value_at(algo.learning_rate, progress)
        if isinstance(algo, ActorCritic):
            model.ent_coef = value_at(algo.entropy_coefficient, progress)
        if isinstance(algo, PPO):
            model.clip_range = lambda _: value_at(algo.clip_range, progress)
        if isinstance(algo, DQN):
            model.exploration_rate = epsilon = value_at(algo.epsilon, progress)
            model.exploration_schedule = lambda _: epsilon
        model.learn(1, log_interval=None, reset_num_timesteps=False)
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

    def _bridge(self) -> TorchBridge:
        policy, algo = self._model.policy, self._job.config.algo
        if isinstance(algo, DQN):
            return TorchBridge("q_values", [policy.q_net])
        if isinstance(algo, ContinuousControl):
            is_image = len(self._job.env.spaces.observation.shape) == 3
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

    def policies(self) -> Mapping[str, Policy]:
        network = self._bridge().read(
            lambda x: self._model.policy.predict(x, deterministic=True)[0]
        )
        return {GROUP: self._job.env.policy(network)}

    def save(self, folder: Path) -> None:
        model = self._model
        saved = {
            "parameters": model.get_parameters(),
            "attributes": {key: getattr(model, key) for key in _STATE if hasattr(model, key)},
            "log_ent_coef": getattr(model, "log_ent_coef", None),
            "noise": model.action_noise and model.action_noise.noise,
            "torch": torch.get_rng_state(),
            "cuda": torch.cuda.get_rng_state() if model.device.type == "cuda" else None,
        }
        # Written by torch itself, a full disk would be an error that does not say so.
        torch.save(saved, content := io.BytesIO())
        (folder / "sb3.pt").write_bytes(content.getbuffer())
        if isinstance(self._job.config.algo, OffPolicy):
            buffer = model.replay_buffer
            used = slice(None) if buffer.full else slice(buffer.pos + 1)
            rows = {key: getattr(buffer, key)[used] for key in _BUFFER_ROWS if hasattr(buffer, key)}
            with (folder / "replay.pkl").open("wb") as file:
                pickle.dump((buffer.pos, buffer.full, rows), file, protocol=5)

    def restore(self, folder: Path, fresh_episodes: bool) -> None:
        model = self._model
        saved = torch.load(folder / "sb3.pt", map_location="cpu", weights_only=False)
        model.set_parameters(saved["parameters"], device=model.device)
        vars(model).update(saved["attributes"])
        if saved["log_ent_coef"] is not None:
            model.log_ent_coef.data.copy_(saved["log_ent_coef"].data)
        if saved["noise"]:
            model.action_noise.noise = saved["noise"]
        if isinstance(self._job.config.algo, OffPolicy):
            buffer = model.replay_buffer
            with (folder / "replay.pkl").open("rb") as file:
                buffer.pos, buffer.full, rows = pickle.load(file)
            for key, values in rows.items():
                getattr(buffer, key)[: len(values)] = values
        if fresh_episodes:
            model._last_obs = None
        torch.set_rng_state(saved["torch"])
        if saved["cuda"] is not None and model.device.type == "cuda":
            torch.cuda.set_rng_state(saved["cuda"])

    def close(self) -> None:
        """It holds nothing but memory."""
