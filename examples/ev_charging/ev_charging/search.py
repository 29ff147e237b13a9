"""A whole backend in NumPy: cross-entropy search for a linear policy."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from orchestrator import (
    GROUP,
    Algorithm,
    Backend,
    Config,
    Job,
    Layer,
    Network,
    Policy,
    Spaces,
    UserError,
)


@dataclass
class CrossEntropy(Algorithm):
    """`algo=cem`. Each env copy tries one candidate, for `rollout_steps` steps from a reset.

    With no gradient, discount or hidden layer, it does not read the keys for those.
    """

    name = "cem"
    elite_share: Annotated[float, Field(gt=0, le=1)] = 0.25
    least_deviation: Annotated[float, Field(gt=0)] = 0.05
    """Keeps the search from closing in before it has found anything."""


@dataclass
class NumpyBackend(Backend):
    algorithms: ClassVar[Mapping[str, tuple[Literal["Box"]]]] = {"cem": ("Box",)}

    def check(self, config: Config, spaces: Spaces) -> None:
        if len(spaces.observation.shape) > 1 or config.train.init_from or self.options:
            raise UserError(
                "backend=numpy takes no images, train.init_from or backend.options. "
                "Use backend=sb3."
            )

    def build(self, job: Job) -> "Search":
        return Search(job)


class Search:
    def __init__(self, job: Job) -> None:
        assert isinstance(job.config.algo, CrossEntropy)
        self._env, self._algo = job.env, job.config.algo
        (inputs,), (outputs,) = job.env.spaces.observation.shape, job.env.spaces.action.shape or ()
        self._mean = np.zeros((outputs, inputs + 1))  # the last column is the bias
        self._deviation = np.full_like(self._mean, 0.5)

    def step(self) -> Mapping[str, float]:
        env, algo = self._env, self._algo
        # The core seeds, saves and restores NumPy's global generator.
        candidates = np.random.normal(
            self._mean, self._deviation, (env.num_envs, *self._mean.shape)
        )
        observations, _ = env.reset()
        totals = np.zeros(env.num_envs)
        for _ in range(algo.rollout_steps):
            sums = np.einsum("cai,ci->ca", candidates[..., :-1], observations) + candidates[..., -1]
            observations, rewards, *_ = env.step(np.tanh(sums))
            totals += rewards
        elite = candidates[np.argsort(-totals)[: max(1, int(algo.elite_share * env.num_envs))]]
        self._mean, self._deviation = elite.mean(0), np.maximum(elite.std(0), algo.least_deviation)
        return {"policy": -float(totals.mean())}

    def policies(self) -> Mapping[str, Policy]:
        weight, bias = self._mean[:, :-1], self._mean[:, -1]
        layers = [Layer(weight, bias, "tanh")]
        network = Network("deterministic", layers, live=lambda x: np.tanh(x @ weight.T + bias))
        return {GROUP: self._env.policy(network)}

    def save(self, folder: Path) -> None:
        np.save(folder / "search.npy", [self._mean, self._deviation])

    def restore(self, folder: Path, fresh_episodes: bool) -> None:
        self._mean, self._deviation = np.load(folder / "search.npy")

    def close(self) -> None:
        """It holds nothing but memory."""
