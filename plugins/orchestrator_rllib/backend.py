"""`backend=rllib`: what it runs and what it refuses."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar

from pydantic import Field

from orchestrator import (
    PPO,
    ActionKind,
    Backend,
    Config,
    GroupJob,
    GroupTrainer,
    Job,
    ReplayGroupTrainer,
    Spaces,
    Trainer,
    UserError,
)
from orchestrator.toolkit.support import OPTIONAL_KEYS, choose_device
from orchestrator_rllib.cluster import check_address, prepare
from orchestrator_rllib.options import given_options


@dataclass
class RLlib(Backend):
    algorithms: ClassVar[Mapping[str, tuple[ActionKind, ...]]] = {
        "ppo": ("Discrete", "MultiDiscrete", "Box"),
        "appo": ("Discrete", "MultiDiscrete", "Box"),
        "impala": ("Discrete", "MultiDiscrete", "Box"),
        "dqn": ("Discrete",),
        "sac": ("Box",),
    }
    optional_keys: ClassVar[Collection[str]] = OPTIONAL_KEYS
    group_algorithms: ClassVar[Collection[str]] = ("ppo", "dqn")

    workers: Annotated[int, Field(ge=0, le=1024)] = 0
    """Ray workers that share the `env.num_envs` copies. With none, Ray is not started."""
    address: str | None = None
    """HOST:PORT of a Ray cluster to put the workers on."""
    algorithm_class: str | None = None
    """Your subclass of the algorithm's torch learner, as `my_ppo.MyLearner`."""
    callbacks: list[dict[str, Any]] = field(default_factory=list)
    """Refused: RLlib's callbacks belong to its `Algorithm`, which the core replaces."""

    def check(self, config: Config, spaces: Spaces) -> None:
        algo = config.algo
        if isinstance(algo, PPO):
            if algo.kl_stop is not None:
                raise UserError(
                    "algo.kl_stop: backend=rllib cannot end an update early. Use backend=sb3, or "
                    "algo.kl_penalty_target for an adaptive penalty."
                )
            if "kl_coeff" in self.options and algo.kl_penalty_target is None:
                raise UserError("backend.options.kl_coeff needs algo.kl_penalty_target.")
        if self.callbacks:
            raise UserError(
                "backend.callbacks takes SB3's callbacks, so it needs backend=sb3. On RLlib, "
                "subclass the learner with backend.algorithm_class."
            )
        given_options(config)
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
        if algo.encoder:
            from orchestrator.toolkit.networks import check_encoder

            check_encoder(spaces, algo.encoder)
        if algo.actor:
            from orchestrator.toolkit.networks import check_actor

            check_actor(spaces, algo.actor)
        if self.algorithm_class:
            prepare(self.address)
            from orchestrator_rllib.learners import learner_class

            learner_class(algo.name, self.algorithm_class)

    def build(self, job: Job) -> Trainer:
        prepare(self.address)
        from orchestrator_rllib.trainer import RLlibTrainer

        return RLlibTrainer(job, self.workers, self.address)

    def check_groups(self, config: Config, spaces: Mapping[str, Spaces]) -> None:
        if self.workers:
            raise UserError(
                f"backend.workers={self.workers}: scenes with groups of agents are played in one "
                "process. Leave it out."
            )

    def build_group(self, job: GroupJob) -> GroupTrainer:
        prepare(None)
        from orchestrator_rllib.group import RLlibGroup

        return RLlibGroup(job)

    def build_replay_group(self, job: GroupJob) -> ReplayGroupTrainer:
        prepare(None)
        from orchestrator_rllib.group import RLlibReplayGroup

        return RLlibReplayGroup(job)
