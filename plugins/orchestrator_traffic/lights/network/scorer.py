"""Networks that fit any junction, for `env.view=movements` and `detectors`."""

from typing import Any

import torch
from torch import Tensor, nn

from orchestrator import UserError
from orchestrator_traffic.lights.control.features import EXISTS, FEATURES, IS_ON, SHORTFALL

_MOST_LEARNED = 4.0
"""The most that learning adds to a score or takes from it. With this bound, a long enough queue
gets its green even if training never saw one like it."""


def _choices(space: Any) -> int:
    if len(space.shape) != 1 or space.shape[0] % FEATURES:
        raise UserError(
            "it reads env.view=movements or detectors of env=sumo_network. For another view, set "
            "algo.actor=null algo.encoder=null."
        )
    return int(space.shape[0]) // FEATURES


class PhaseScorer(nn.Module):
    """For `algo.actor`. The same weights score every green of every light.

    It begins as the hand-written rule, the more firmly the higher `sharpness` is, and learns what
    to add to that. With 0 it begins with nothing.
    """

    def __init__(self, observation_space: Any, width: int = 64, sharpness: float = 4.0) -> None:
        super().__init__()
        self.features_dim, self._sharpness = _choices(observation_space), sharpness
        self.alone = nn.Sequential(nn.Linear(FEATURES, width), nn.ReLU())
        self.own, self.rivals = nn.Linear(width, width), nn.Linear(width, width, bias=False)
        self.learned = nn.Linear(width, 1, bias=False)
        nn.init.zeros_(self.learned.weight)

    def forward(self, observations: Tensor) -> Tensor:
        greens = observations.reshape(-1, self.features_dim, FEATURES)
        hidden = self.alone(greens) * greens[..., EXISTS, None]
        hidden = torch.relu(self.own(hidden) + self.rivals(hidden.amax(1, keepdim=True)))
        learned = _MOST_LEARNED * torch.tanh(self.learned(hidden)[..., 0] / _MOST_LEARNED)
        scores: Tensor = learned - self._sharpness * greens[..., SHORTFALL]
        return scores


class PhaseSummary(nn.Module):
    """For `algo.encoder`: the green that is on, and the mean and the most over the others."""

    features_dim = 3 * FEATURES

    def __init__(self, observation_space: Any) -> None:
        super().__init__()
        self._choices = _choices(observation_space)

    def forward(self, observations: Tensor) -> Tensor:
        greens = observations.reshape(-1, self._choices, FEATURES)
        on = greens * greens[..., IS_ON, None]
        others = greens - on
        mean = others.sum(1) / others[..., EXISTS].sum(1, keepdim=True).clamp(min=1)
        return torch.cat([on.sum(1), mean, others.amax(1)], 1)
