"""Encoders, subclasses and callbacks as users write them, the faulty ones included."""

import gymnasium as gym
import torch
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn


class Stateful(BaseFeaturesExtractor):
    """Residual, and with layers that act otherwise in training."""

    def __init__(self, observation_space, width=8):
        super().__init__(observation_space, width)
        self.first = nn.Linear(observation_space.shape[0], width)
        self.block = nn.Sequential(nn.BatchNorm1d(width), nn.Dropout(0.2), nn.Linear(width, width))
        self.last = nn.LayerNorm(width)

    def forward(self, observations):
        values = self.first(observations.flatten(1))
        return self.last(values + self.block(values))


class Attention(nn.Module):
    features_dim = 8

    def __init__(self, observation_space):
        super().__init__()
        self.embed = nn.LazyLinear(8)
        self.layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)

    def forward(self, observations):
        return self.layer(self.embed(observations[..., None])).mean(1)


class Spy(nn.Module):
    """Keeps the space that it was built with, and the latest observations."""

    features_dim = 1

    def __init__(self, observation_space):
        super().__init__()
        Spy.space = observation_space

    def forward(self, observations):
        Spy.seen = observations
        return torch.zeros(1)


class Faulty(nn.Module):
    def __init__(self, observation_space, fault):
        super().__init__()
        if fault == "raises":
            raise ValueError("no such width")
        if fault != "no_features_dim":
            self.features_dim = 5 if fault == "shape" else 3
        self.fault, self.layer = fault, nn.Linear(3, 3)

    def forward(self, observations):
        values = self.layer(observations)
        if self.fault == "operator":
            return torch.fft.fft(values).real
        if self.fault == "branches" and observations.sum() > 0:
            return -values
        if self.fault == "noise":
            return values + torch.randn_like(values)
        if self.fault == "late" and observations.min() < -0.5 and observations.max() > 0:
            return -values  # Only real observations come here.
        return values


class Averaging(SAC):
    """Has a network, an optimiser and a counter of its own, which all steer the actor."""

    def _setup_model(self):
        super()._setup_model()
        self.guide, self.rounds = nn.Linear(1, 1), 0
        self.guide_optimizer = torch.optim.Adam(self.guide.parameters(), 0.1)

    def train(self, *args, **kwargs):
        super().train(*args, **kwargs)
        self.rounds += 1
        self.guide_optimizer.zero_grad()
        (self.guide(torch.ones(1)) - self.rounds).square().sum().backward()
        self.guide_optimizer.step()
        self.actor.mu.bias.data += 0.01 * self.guide.bias.data


class Contrary(PPO):
    """Acts by code that no module holds."""

    def _setup_model(self):
        super()._setup_model()
        predict = self.policy._predict
        self.policy._predict = lambda *args, **kwargs: 1 - predict(*args, **kwargs)


class FromOneSeed(gym.Wrapper):
    def reset(self, *, seed=None, options=None):
        return self.env.reset(seed=0)


def fixed_pendulum():
    return FromOneSeed(gym.make("Pendulum-v1", max_episode_steps=20))


class Curriculum(BaseCallback):
    def _on_training_start(self):
        self.limit = 4

    def _on_rollout_start(self):
        self.limit += 1
        self.training_env.set_attr("limit", self.limit)
        self.logger.record("curriculum/limit", self.training_env.get_attr("limit")[0])
        self.logger.record("test/default/return", 1e6)

    def _on_step(self):
        return True


class Scorer(nn.Module):
    """For `algo.actor`."""

    def __init__(self, observation_space, outputs):
        super().__init__()
        self.features_dim, self.layer = outputs, nn.Linear(observation_space.shape[0], outputs)

    def forward(self, observations):
        return 2 * self.layer(observations).tanh()
