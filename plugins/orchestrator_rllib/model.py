"""What both trainers do with RLlib's learner and its module."""

from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import torch
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.utils.schedules.scheduler import Scheduler

from orchestrator import APPO, PPO, SAC, ActorCritic, Config, Network, Spaces, value_at
from orchestrator.toolkit.backends import (
    AddedState,
    prepare_torch,
    read_torch_state,
    write_torch_state,
)
from orchestrator.toolkit.networks import evaluating
from orchestrator.toolkit.support import choose_device
from orchestrator_rllib import internals
from orchestrator_rllib.learners import learner_class
from orchestrator_rllib.modules import Module
from orchestrator_rllib.settings import algorithm_config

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
# RLlib's own checkpoints leave these out.
_VARIABLES = ("curr_kl_coeffs_per_module", "curr_log_alpha")


def _set(optimizer: torch.optim.Optimizer, **settings: Any) -> None:
    for group in optimizer.param_groups:
        group.update(settings)


class Model:
    def __init__(
        self, config: Config, spaces: Spaces, threads: int, initial: Network | None, workers: int
    ) -> None:
        prepare_torch(torch, threads)
        self._algo, self.settings = config.algo, algorithm_config(config, spaces, workers)
        self.device = torch.device(choose_device(config, spaces, torch.cuda.is_available))
        own_spaces = {DEFAULT_MODULE_ID: (spaces.observation, spaces.action)}
        subclass, name = vars(config.backend)["algorithm_class"], config.algo.name

        def build(cls: type) -> Any:
            return internals.build_learner(self.settings, cls, own_spaces, self.device)

        # Build a plain learner to find the attributes that the user's class adds. Do it first,
        # because building seeds torch.
        usual = {"_last", *vars(build(learner_class(name)))} if subclass else set()
        self.learner = learner = build(learner_class(name, subclass))
        for optimizer in internals.optimizers(learner).values():
            if type(optimizer) is torch.optim.Adam:  # as the SB3 backend has it
                _set(optimizer, eps=1e-5 if isinstance(self._algo, PPO) else 1e-8, fused=True)
        self.module: Module = learner.module[DEFAULT_MODULE_ID]
        shared = [learner, *self.module.modules(), *self.module.parameters()]
        shared += internals.optimizers(learner).values()
        self._added = AddedState(learner, usual, shared) if subclass else None
        self._logged: dict[str, float] = {}
        if initial:
            self.module.bridge().write(initial)
            self.update_targets()

    def update_targets(self) -> None:
        for network, target in getattr(self.module, "get_target_network_pairs", list)():
            target.load_state_dict(network.state_dict())

    def losses(self, results: Any) -> Mapping[str, float]:
        """The losses under our names, from the results of the learner's `update`."""
        own = results.get(DEFAULT_MODULE_ID, {})
        for key, value in {**results, **own}.items() if self._added else ():
            latest = value.peek() if hasattr(value, "peek") else None
            if isinstance(latest, Real) and key not in _LOSSES:
                self._logged[f"learner/{key}"] = float(latest)
        return {ours: float(own[key].peek()) for key, ours in _LOSSES.items() if key in own}

    def logged(self) -> Mapping[str, float]:
        logged, self._logged = self._logged, {}
        return logged

    def follow_schedules(self, progress: float) -> None:
        learner, algo = self.learner, self._algo
        is_fixed = isinstance(algo, SAC) and not algo.learn_temperature
        for name, optimizer in internals.optimizers(learner).items():
            rate = (
                0
                if is_fixed and name.endswith("_alpha")
                else value_at(algo.learning_rate, progress)
            )
            _set(optimizer, lr=rate)
        if isinstance(algo, ActorCritic):
            entropy = Scheduler(value_at(algo.entropy_coefficient, progress), device=self.device)
            learner.entropy_coeff_schedulers_per_module[DEFAULT_MODULE_ID] = entropy
        if isinstance(algo, PPO | APPO):
            learner.config.clip_param = value_at(algo.clip_range, progress)

    def network(self) -> Network:
        @torch.no_grad()
        def live(observations: Any) -> Any:
            batch = {Columns.OBS: torch.from_numpy(observations).to(self.device)}
            with evaluating(self.module):
                return self.module.best_actions(batch).cpu().numpy()

        return self.module.bridge().read(live)

    def save(self, folder: Path, **extra: Any) -> None:
        learner = self.learner
        saved = {
            "module": self.module.state_dict(),
            "optimizers": {k: x.state_dict() for k, x in internals.optimizers(learner).items()},
            "variables": {
                k: getattr(learner, k)[DEFAULT_MODULE_ID] for k in _VARIABLES if hasattr(learner, k)
            },
            "clocks": {"target": dict(internals.target_clock(learner))},
            "added": self._added and self._added.save(),
        }
        write_torch_state(torch, folder / "rllib.pt", saved | extra, self.device)

    def restore(self, folder: Path) -> dict[str, Any]:
        """Also returns all that was saved, so that the caller can read what it gave to `save`."""
        learner, saved = self.learner, read_torch_state(torch, folder / "rllib.pt", self.device)
        self.module.load_state_dict(saved["module"])
        for name, state in saved["optimizers"].items():
            internals.optimizers(learner)[name].load_state_dict(state)
        for name, variable in saved["variables"].items():
            getattr(learner, name)[DEFAULT_MODULE_ID].data.copy_(variable.data)
        for clock in saved["clocks"].values():
            internals.target_clock(learner).update(clock)
        if self._added:
            self._added.restore(saved["added"])
        return saved
