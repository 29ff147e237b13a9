"""An encoder of your own: a torch module with `features_dim`."""

import gymnasium as gym
from torch import Tensor, nn


class Residual(nn.Module):
    """Residual blocks with LayerNorm, for observations that are vectors."""

    def __init__(self, observation_space: gym.spaces.Box, width: int = 64, blocks: int = 1) -> None:
        super().__init__()
        self.features_dim = width
        self.first = nn.Linear(observation_space.shape[0], width)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width)
            )
            for _ in range(blocks)
        )
        self.last = nn.LayerNorm(width)

    def forward(self, observations: Tensor) -> Tensor:
        values = self.first(observations)
        for block in self.blocks:
            values = values + block(values)
        features: Tensor = self.last(values)
        return features
