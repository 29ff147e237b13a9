"""`backend=numba`: what it runs and what it refuses."""

from collections.abc import Collection, Mapping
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
class Numba(Backend):
    """`threads` is by default 2 if there are two cores: one for the actor, one for the critic."""

    algorithms: ClassVar[Mapping[str, tuple[ActionKind, ...]]] = {
        "ppo": ("Discrete", "MultiDiscrete", "Box")
    }
    optional_keys: ClassVar[Collection[str]] = ("algo.critic_hidden_sizes", "env.action_mask")
    slow_imports: ClassVar[Collection[str]] = ("orchestrator_numba.preloaded",)

    def check(self, config: Config, spaces: Spaces) -> None:
        assert isinstance(config.algo, PPO)
        refused = {
            "takes no images": len(spaces.input_shape) > 1 or spaces.has_nested_image,
            "runs on the CPU, and device=cuda": config.device == "cuda",
            "has no backend.options": self.options,
        }
        for problem in (text for text, is_asked in refused.items() if is_asked):
            raise UserError(f"backend=numba {problem}. Use backend=sb3.")
        if config.algo.kl_penalty_target is not None:
            raise UserError(
                "algo.kl_penalty_target: backend=numba has no KL penalty, and nor has backend=sb3. "
                "Use backend=rllib, or algo.kl_stop to end an update early."
            )
        if config.algo.rollout_steps * config.env.num_envs < 2:
            raise UserError("PPO needs algo.rollout_steps times env.num_envs to be at least 2.")

    def build(self, job: Job) -> Trainer:
        from orchestrator_numba import head_start
        from orchestrator_numba.trainer import RolloutTrainer

        head_start.wait()
        return RolloutTrainer(job)

    def check_groups(self, config: Config, spaces: Mapping[str, Spaces]) -> None:
        """All groups are supported, also those with a centralized critic."""

    def build_group(self, job: GroupJob) -> GroupTrainer:
        from orchestrator_numba import head_start
        from orchestrator_numba.agent import Agent

        head_start.wait()
        return Agent(job.config, job.spaces, job.initial)
