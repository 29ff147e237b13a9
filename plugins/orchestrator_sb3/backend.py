"""`backend=sb3`: what it runs and what it refuses."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from orchestrator import (
    PPO,
    ActionKind,
    Backend,
    Config,
    GroupJob,
    GroupTrainer,
    Job,
    Spaces,
    Trainer,
    UserError,
)


@dataclass
class StableBaselines3(Backend):
    algorithms: ClassVar[Mapping[str, tuple[ActionKind, ...]]] = {
        "ppo": ("Discrete", "MultiDiscrete", "Box"),
        "a2c": ("Discrete", "MultiDiscrete", "Box"),
        "dqn": ("Discrete",),
        "sac": ("Box",),
        "td3": ("Box",),
    }

    workers: int = 0
    """Refused: this backend samples in one process."""
    address: str | None = None
    """Refused, as `workers` is."""

    def check(self, config: Config, spaces: Spaces) -> None:
        if self.workers or self.address:
            raise UserError(
                "backend.workers and backend.address are for Ray, and backend=sb3 samples in one "
                "process. Use backend=rllib, or env.workers=N to step the envs in N processes."
            )
        if isinstance(config.algo, PPO):
            if config.algo.kl_penalty_target is not None:
                raise UserError(
                    "algo.kl_penalty_target: backend=sb3 has no KL penalty. Use backend=rllib, or "
                    "algo.kl_stop to end an update early."
                )
            if config.algo.rollout_steps * config.env.num_envs < 2:
                raise UserError("PPO needs algo.rollout_steps times env.num_envs to be at least 2.")
        if self.options or config.device == "cuda":
            from orchestrator_sb3.settings import check_options

            check_options(config, spaces)

    def build(self, job: Job) -> Trainer:
        from orchestrator_sb3.trainer import Sb3Trainer

        return Sb3Trainer(job)

    def check_groups(self, config: Config, spaces: Mapping[str, Spaces]) -> None:
        if len(spaces) > 1:
            raise UserError(
                f"This env has the groups {', '.join(spaces)}, and backend=sb3 trains one group of "
                "like agents. Use backend=rllib."
            )
        for name, own in spaces.items():
            if own.state_size:
                raise UserError(
                    f"groups.{name}.centralized_critic=true: backend=sb3 has no centralized "
                    "critic. Use backend=rllib."
                )

    def build_group(self, job: GroupJob) -> GroupTrainer:
        from orchestrator_sb3.group import Sb3Group

        return Sb3Group(job)
