"""Drives RLlib's env runners and learner one rollout at a time.

RLlib's `Algorithm` is left out. It is a second experiment loop, which needs a running Ray, writes
into the home folder, and restores only a part of its state.
"""

import contextlib
import io
import logging
import math
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.torch import torch_learner
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME, NUM_ENV_STEPS_TRAINED_LIFETIME
from ray.rllib.utils.schedules.scheduler import Scheduler

from orchestrator import GROUP, Job, Policy, UserError, value_at
from orchestrator.algorithms import APPO, DQN, IMPALA, PPO, ActorCritic, OffPolicy
from orchestrator.backend import choose_device
from orchestrator_rllib.cluster import connected, room_for
from orchestrator_rllib.modules import Module
from orchestrator_rllib.replay import Replay
from orchestrator_rllib.sampling import Order, Runner, Workers
from orchestrator_rllib.settings import algorithm_config

log = logging.getLogger("orchestrator.rllib")
_LOSSES = {
    "policy_loss": "policy",
    "mean_pi_loss": "policy",
    "vf_loss": "value",
    "mean_vf_loss": "value",  # IMPALA's `vf_loss` is a sum
    "qf_loss": "value",
    "entropy": "entropy",
    "approx_kl": "kl",
    "alpha_value": "temperature",
}
# What RLlib's own checkpoints lose.
_VARIABLES = ("curr_kl_coeffs_per_module", "curr_log_alpha")
_CLOCKS = ("last_update_ts_by_mid", "_last_update_ts_by_mid")


class RLlibTrainer:
    def __init__(self, job: Job, workers: int, address: str | None) -> None:
        self._job, algo, spaces = job, job.config.algo, job.env.spaces
        torch.set_num_threads(job.threads)
        torch.distributions.Distribution.set_default_validate_args(False)
        config = algorithm_config(job.config, spaces, workers)
        self._device = torch.device(choose_device(job.config, spaces, torch.cuda.is_available))
        self._learner = self._build_learner(config)
        self._module: Module = self._learner.module[DEFAULT_MODULE_ID]
        if job.initial:
            self._module.bridge().write(job.initial)
            for network, target in getattr(self._module, "get_target_network_pairs", list)():
                target.load_state_dict(network.state_dict())
        seed = job.config.seed
        self._replay = Replay(algo.buffer_size, seed) if isinstance(algo, OffPolicy) else None
        self._sampler: Runner | Workers
        with contextlib.ExitStack() as stack:
            if workers:
                each = {"CPU": config.num_cpus_per_env_runner}
                stack.enter_context(connected(address, math.ceil(workers * each["CPU"])))
                if (fitting := room_for(each | config.custom_resources_per_env_runner)) < workers:
                    raise UserError(
                        f"backend.workers={workers}: the Ray cluster has room for {fitting}. "
                        "Ask for fewer workers, or for less per worker."
                    )
                self._sampler = Workers(config, job.env, asynchronous=isinstance(algo, IMPALA))
                stack.callback(self._sampler.close)
            else:
                self._sampler = Runner(config=config, env=job.env)
            self._resources = stack.pop_all()

    def _build_learner(self, config: Any) -> Any:
        spaces = {DEFAULT_MODULE_ID: (config.observation_space, config.action_space)}
        # It would ask a running Ray which device is its own.
        with mock.patch.object(torch_learner, "get_device", lambda *_: self._device):
            learner = config.build_learner(spaces=spaces)
        learner._optimizer_lr_schedules.clear()
        for optimizer in learner._named_optimizers.values():
            for group in optimizer.param_groups:  # Adam as the SB3 backend has it
                group.update(
                    eps=1e-5 if isinstance(self._job.config.algo, PPO) else 1e-8, fused=True
                )
        return learner

    def step(self) -> Mapping[str, float]:
        job, algo = self._job, self._job.config.algo
        self._follow_schedules()
        before, random_share = job.env.steps, 0.0
        if isinstance(algo, DQN):
            random_share = value_at(algo.epsilon, job.progress)
        if isinstance(algo, OffPolicy) and before < algo.learning_starts:
            random_share = 1.0
        weights = self._module.state_dict()
        arrays = {k: x.cpu().numpy() for k, x in weights.items() if not k.startswith("target.")}
        episodes = self._sampler.collect(Order(arrays, random_share, before, job.env.statistics))
        results = self._learn(episodes, job.env.steps - before).get(DEFAULT_MODULE_ID, {})
        return {ours: float(results[key].peek()) for key, ours in _LOSSES.items() if key in results}

    def _follow_schedules(self) -> None:
        learner, algo, progress = self._learner, self._job.config.algo, self._job.progress
        for optimizer in learner._named_optimizers.values():
            for group in optimizer.param_groups:
                group["lr"] = value_at(algo.learning_rate, progress)
        if isinstance(algo, ActorCritic):
            entropy = Scheduler(value_at(algo.entropy_coefficient, progress), device=self._device)
            learner.entropy_coeff_schedulers_per_module[DEFAULT_MODULE_ID] = entropy
        if isinstance(algo, PPO | APPO):
            learner.config.clip_param = value_at(algo.clip_range, progress)

    def _learn(self, episodes: list[Any], new_steps: int) -> Any:
        algo, steps = self._job.config.algo, self._job.env.steps
        clock = dict.fromkeys(
            (NUM_ENV_STEPS_SAMPLED_LIFETIME, NUM_ENV_STEPS_TRAINED_LIFETIME), steps
        )
        if isinstance(algo, OffPolicy) and self._replay:
            self._replay.add(episodes)
            if steps <= algo.learning_starts:
                return {}
            for _ in range(algo.updates_for(new_steps)):
                batch = self._replay.sample(algo.batch_size, self._device)
                self._learner.update(batch, timesteps=clock, _no_metrics_reduce=True)
            return self._learner.metrics.reduce()
        # A minibatch that is no smaller than the rollout is the whole rollout, as in SB3.
        is_split = isinstance(algo, PPO) and algo.minibatch_size < new_steps
        return self._learner.update(
            episodes=episodes,
            timesteps=clock,
            num_epochs=getattr(algo, "epochs", 1),
            minibatch_size=algo.minibatch_size if isinstance(algo, PPO) and is_split else None,
            shuffle_batch_per_epoch=isinstance(algo, PPO),
        )

    def policies(self) -> Mapping[str, Policy]:
        @torch.no_grad()
        def live(observations: Any) -> Any:
            batch = {Columns.OBS: torch.from_numpy(observations).to(self._device)}
            return self._module.best_actions(batch).cpu().numpy()

        return {GROUP: self._job.env.policy(self._module.bridge().read(live))}

    def save(self, folder: Path) -> None:
        learner = self._learner
        saved = {
            "module": self._module.state_dict(),
            "optimizers": {k: x.state_dict() for k, x in learner._named_optimizers.items()},
            "variables": {
                k: getattr(learner, k)[DEFAULT_MODULE_ID] for k in _VARIABLES if hasattr(learner, k)
            },
            "clocks": {k: dict(getattr(learner, k)) for k in _CLOCKS if hasattr(learner, k)},
            "runner": self._sampler.snapshot() if isinstance(self._sampler, Runner) else None,
            "torch": torch.get_rng_state(),
            "cuda": torch.cuda.get_rng_state() if self._device.type == "cuda" else None,
        }
        # Written by torch itself, a full disk would be an error that does not say so.
        torch.save(saved, content := io.BytesIO())
        (folder / "rllib.pt").write_bytes(content.getbuffer())
        if self._replay:
            with (folder / "replay.pkl").open("wb") as file:
                pickle.dump(self._replay, file, protocol=5)

    def restore(self, folder: Path, fresh_episodes: bool) -> None:
        learner = self._learner
        saved = torch.load(folder / "rllib.pt", map_location="cpu", weights_only=False)
        self._module.load_state_dict(saved["module"])
        for name, state in saved["optimizers"].items():
            learner._named_optimizers[name].load_state_dict(state)
        for name, variable in saved["variables"].items():
            getattr(learner, name)[DEFAULT_MODULE_ID].data.copy_(variable.data)
        for name, clock in saved["clocks"].items():
            getattr(learner, name).update(clock)
        if self._replay:
            with (folder / "replay.pkl").open("rb") as file:
                self._replay = pickle.load(file)
        if isinstance(self._sampler, Runner):
            self._sampler.restore(saved["runner"], fresh_episodes)
        else:
            log.info("Ray workers keep no state, so training goes on from fresh episodes.")
        torch.set_rng_state(saved["torch"])
        if saved["cuda"] is not None and self._device.type == "cuda":
            torch.cuda.set_rng_state(saved["cuda"])

    def close(self) -> None:
        self._resources.close()
