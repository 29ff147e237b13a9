"""`backend=rllib`: what it runs and what it refuses."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, ClassVar

from pydantic import Field

from orchestrator import Backend, Config, Job, Spaces, Trainer, UserError
from orchestrator.algorithms import PPO
from orchestrator.backend import ActionKind, choose_device
from orchestrator.errors import require, unknown
from orchestrator_rllib.cluster import check_address

# The settings of RLlib's config that its runners and learners read and no `algo.*` key sets.
# The others belong to its training loop, evaluation and models, for which the core stands in.
_EVERYWHERE = ("grad_clip_by", "num_cpus_per_env_runner", "custom_resources_per_env_runner")
_VTRACE = ("vtrace_clip_rho_threshold", "vtrace_clip_pg_rho_threshold")
OPTIONS = {
    "ppo": (*_EVERYWHERE, "kl_coeff", "use_critic", "vf_clip_param"),
    "impala": (*_EVERYWHERE, *_VTRACE),
    "appo": (*_EVERYWHERE, *_VTRACE, "target_network_update_freq", "tau"),
    "dqn": (*_EVERYWHERE, "double_q", "td_error_loss_fn"),
    "sac": (*_EVERYWHERE, "grad_clip"),
}


@dataclass
class RLlib(Backend):
    algorithms: ClassVar[Mapping[str, tuple[ActionKind, ...]]] = {
        "ppo": ("Discrete", "MultiDiscrete", "Box"),
        "appo": ("Discrete", "MultiDiscrete", "Box"),
        "impala": ("Discrete", "MultiDiscrete", "Box"),
        "dqn": ("Discrete",),
        "sac": ("Box",),
    }

    workers: Annotated[int, Field(ge=0, le=1024)] = 0
    """Ray workers that share the `env.num_envs` copies. With none, Ray is not started."""
    address: str | None = None
    """HOST:PORT of a Ray cluster to put the workers on."""

    def check(self, config: Config, spaces: Spaces) -> None:
        require("ray", "rllib", "backend=rllib")
        algo = config.algo
        if isinstance(algo, PPO):
            if algo.kl_stop is not None:
                raise UserError(
                    "algo.kl_stop: backend=rllib cannot end an update early. Use backend=sb3, or "
                    "algo.kl_penalty_target for an adaptive penalty."
                )
            if "kl_coeff" in self.options and algo.kl_penalty_target is None:
                raise UserError("backend.options.kl_coeff needs algo.kl_penalty_target.")
        for key in set(self.options) - set(OPTIONS[algo.name]):
            honoured = (f"backend.options.{name}" for name in OPTIONS[algo.name])
            raise unknown(f"key for RLlib's {algo.name}", f"backend.options.{key}", honoured)
        if self.workers > config.env.num_envs:
            raise UserError(
                f"backend.workers={self.workers} is more than env.num_envs={config.env.num_envs}, "
                "and each worker needs an env. Raise env.num_envs."
            )
        if self.address:
            if not self.workers:
                raise UserError("backend.address is where workers run. Add backend.workers=N.")
            check_address("backend.address", self.address)
        if config.device == "cuda":
            import torch

            choose_device(config, spaces, torch.cuda.is_available)

    def build(self, job: Job) -> Trainer:
        from orchestrator_rllib.cluster import prepare

        prepare(self.address)
        from orchestrator_rllib.trainer import RLlibTrainer

        return RLlibTrainer(job, self.workers, self.address)
