"""A variant of PPO and a callback, written as for plain Stable-Baselines3."""

from typing import Any

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback


class ShrinkingPPO(PPO):
    """Shrinks all weights a little after each round of updates."""

    def __init__(self, *args: Any, shrink: float = 0.999, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.shrink, self.kept = shrink, 1.0

    def train(self) -> None:
        super().train()
        with torch.no_grad():
            for weights in self.policy.parameters():
                weights.mul_(self.shrink)
        self.kept *= self.shrink
        self.logger.record("shrinking/kept", self.kept)


class CountEpisodes(BaseCallback):
    def __init__(self) -> None:
        super().__init__()
        self.episodes = 0

    def _on_step(self) -> bool:
        self.episodes += int(self.locals["dones"].sum())
        self.logger.record("episodes/count", self.episodes)
        return True
