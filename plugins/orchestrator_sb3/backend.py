"""`backend=sb3`: what it runs and what it refuses."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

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
from orchestrator.toolkit.support import OPTIONAL_KEYS


@dataclass
class StableBaselines3(Backend):
    algorithms: ClassVar[Mapping[str, tuple[ActionKind, ...]]] = {
        "ppo": ("Discrete", "MultiDiscrete", "Box"),
        "a2c": ("Discrete", "MultiDiscrete", "Box"),
        "dqn": ("Discrete",),
        "sac": ("Box",),
        "td3": ("Box",),
        "qrdqn": ("Discrete",),
        "tqc": ("Box",),
    }
    optional_keys: ClassVar[Collection[str]] = OPTIONAL_KEYS
    group_algorithms: ClassVar[Collection[str]] = ("ppo", "dqn")
    # Torch imports `_dynamo` when it makes its first optimizer.
    slow_imports: ClassVar[Collection[str]] = ("orchestrator_sb3.trainer", "torch._dynamo")

    workers: int = 0
    """Refused: this backend samples in one process."""
    address: str | None = None
    """Refused, as `workers` is."""
    algorithm_class: str | None = None
    """Your subclass of the algorithm, as `my_ppo.MyPPO`. `options` has its own arguments."""
    callbacks: list[dict[str, Any]] = field(default_factory=list)
    """SB3's callbacks, each as `{_target_:module.Class,key:value}`."""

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
        has_modules = config.algo.encoder or config.algo.actor
        is_custom = self.options or self.algorithm_class or self.callbacks or has_modules
        if is_custom or config.device == "cuda":
            from orchestrator_sb3.checks import check_model

            check_model(config, spaces)

    def build(self, job: Job) -> Trainer:
        from orchestrator_sb3.trainer import Sb3Trainer

        return Sb3Trainer(job)

    def check_groups(self, config: Config, spaces: Mapping[str, Spaces]) -> None:
        if self.callbacks:
            raise UserError(
                "backend.callbacks are called while SB3 collects, and for groups of agents the "
                "core does that. Use backend.algorithm_class to change the update."
            )
        if self.options.get("use_sde"):
            raise UserError(
                "backend.options.use_sde keeps noise for each env copy, and groups of agents come "
                "and go. Leave it out."
            )
        for key in {"replay_buffer_class", "replay_buffer_kwargs", "n_steps"} & set(self.options):
            raise UserError(
                f"backend.options.{key} is for SB3's buffer, and for groups of agents the core "
                "keeps that. Leave it out."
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

    def build_replay_group(self, job: GroupJob) -> ReplayGroupTrainer:
        from orchestrator_sb3.group import Sb3ReplayGroup

        return Sb3ReplayGroup(job)
