"""What both trainers do with RLlib's learner and its module."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.utils.schedules.scheduler import Scheduler

from orchestrator import APPO, PPO, ActorCritic, Config, Network, Spaces, value_at
from orchestrator.toolkit.backends import prepare_torch, read_torch_state, write_torch_state
from orchestrator.toolkit.support import choose_device
from orchestrator_rllib import internals
from orchestrator_rllib.learners import LEARNERS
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


def losses(results: Any) -> Mapping[str, float]:
    """From what a learner's `update` returns."""
    own = results.get(DEFAULT_MODULE_ID, {})
    return {ours: float(own[key].peek()) for key, ours in _LOSSES.items() if key in own}


class Model:
    def __init__(
        self, config: Config, spaces: Spaces, threads: int, initial: Network | None, workers: int
    ) -> None:
        prepare_torch(torch, threads)
        self._algo, self.settings = config.algo, algorithm_config(config, spaces, workers)
        self.device = torch.device(choose_device(config, spaces, torch.cuda.is_available))
        own_spaces = {DEFAULT_MODULE_ID: (spaces.observation, spaces.action)}
        learner_class = LEARNERS.get(config.algo.name)
        self.learner = internals.build_learner(
            self.settings, learner_class, own_spaces, self.device
        )
        # Adam as the SB3 backend has it.
        self._set_optimizers(eps=1e-5 if isinstance(self._algo, PPO) else 1e-8, fused=True)
        self.module: Module = self.learner.module[DEFAULT_MODULE_ID]
        if initial:
            self.module.bridge().write(initial)
            for network, target in getattr(self.module, "get_target_network_pairs", list)():
                target.load_state_dict(network.state_dict())

    def _set_optimizers(self, **settings: Any) -> None:
        for optimizer in internals.optimizers(self.learner).values():
            for group in optimizer.param_groups:
                group.update(settings)

    def follow_schedules(self, progress: float) -> None:
        learner, algo = self.learner, self._algo
        self._set_optimizers(lr=value_at(algo.learning_rate, progress))
        if isinstance(algo, ActorCritic):
            entropy = Scheduler(value_at(algo.entropy_coefficient, progress), device=self.device)
            learner.entropy_coeff_schedulers_per_module[DEFAULT_MODULE_ID] = entropy
        if isinstance(algo, PPO | APPO):
            learner.config.clip_param = value_at(algo.clip_range, progress)

    def network(self) -> Network:
        @torch.no_grad()
        def live(observations: Any) -> Any:
            batch = {Columns.OBS: torch.from_numpy(observations).to(self.device)}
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
        }
        write_torch_state(torch, folder / "rllib.pt", saved | extra, self.device)

    def restore(self, folder: Path) -> dict[str, Any]:
        """Returns what was saved, for the extras among it."""
        learner, saved = self.learner, read_torch_state(torch, folder / "rllib.pt", self.device)
        self.module.load_state_dict(saved["module"])
        for name, state in saved["optimizers"].items():
            internals.optimizers(learner)[name].load_state_dict(state)
        for name, variable in saved["variables"].items():
            getattr(learner, name)[DEFAULT_MODULE_ID].data.copy_(variable.data)
        for clock in saved["clocks"].values():
            internals.target_clock(learner).update(clock)
        return saved
