"""The `families` formulation. Its loops are compiled, as NumPy took longer than the simulator."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orchestrator_circuits.circuit.circuit import Circuit, Designs, Floats
from orchestrator_circuits.envs.env import Episodes, Observations
from orchestrator_circuits.envs.families import Families
from orchestrator_circuits.envs.formulations import Continuous, bounded, correction
from orchestrator_circuits.table.jit import entry_point

ATTEMPT = 8
"""Simulations in one family before the next is tried."""
# In a family's standard deviations, for an action of 1.
_LEAP, _CORRECTION = 2.5, 5.0
Ints = NDArray[np.int64]


class _Prediction(NamedTuple):
    """Each family as a function of the logarithms of a target."""

    targets: Floats
    """`[spec, family]`: the middle of those that the family serves."""
    precisions: Floats
    """`[spec, spec, family]`: the inverse of their covariance."""
    peaks: Floats
    """The logarithm of the family's likelihood at that middle."""
    centres: Floats
    """The middle of its designs there."""
    slopes: Floats
    """How that moves with the target."""


class FamilyMoves(Continuous):
    """Moves along the families of good designs that a survey found, one family an attempt.

    The families are tried from the likeliest for the target downwards.
    Observation: as for `LogMoves`, with the design's place in its family, the family's number and
    the attempt's age in place of the hints. Before a leap the last design is hidden.
    Action: a number from -1 to 1 per axis of the family. A leap goes up to 2.5 standard deviations
    from its centre for the target, and a correction as far from the last design. PPO has one level
    of noise for both, so gentler corrections would hardly be explored.
    Reward: as for `LogMoves`.
    """

    def __init__(self, circuit: Circuit, families: Families) -> None:
        width, self.count, given = len(circuit.grid.names), len(families.centres), families.specs
        # In a fixed order each family gets a second attempt, which the policy can tell apart.
        self.attempts = self.count * (1 if given else 2)
        super().__init__(circuit, more_inputs=width + self.attempts + 2, actions=width)
        self.columns = np.array([circuit.specs.index(name) for name in given], np.intp)
        self.prediction, covariances = _given_targets(families)
        self.orders = np.argsort(self.prediction.centres - np.log(self.grid.step), axis=1)
        """Each family's parameters, from the one whose grid is coarsest there."""
        self.axes = np.zeros_like(covariances)
        """Cholesky factors in that order: an axis moves its parameter and the finer ones."""
        for axes, covariance, order in zip(self.axes, covariances, self.orders, strict=True):
            axes[np.ix_(order, order)] = np.linalg.cholesky(covariance[np.ix_(order, order)])
        self.inverses: Any = np.linalg.inv(self.axes)

    def move(
        self, designs: Designs, targets: Floats, simulations: Ints, actions: NDArray[Any]
    ) -> Designs:
        grid, actions = self.grid, bounded(actions)
        attempt, age = np.divmod(simulations, ATTEMPT)
        (family, centres), leaping = self._choose(targets, attempt), (age == 0)[:, None]
        steps = np.where(leaping, _LEAP * actions, _CORRECTION * correction(actions))
        logs = np.where(leaping, centres, grid.logs(designs))
        _add_products(self.axes, family, steps, logs)
        _round(logs, family, self.axes, self.orders, np.array([grid.low, grid.step, grid.last]))
        return grid.nearest(logs)

    def observe(self, episodes: Episodes) -> Observations:
        attempt, age = np.divmod(episodes.simulations, ATTEMPT)
        (family, centres), leaping = self._choose(episodes.targets, attempt), (age == 0)[:, None]
        place, number = np.zeros_like(centres), np.zeros((len(age), self.attempts), np.float32)
        _add_products(self.inverses, family, self.grid.logs(episodes.designs) - centres, place)
        number[np.arange(len(age)), family + attempt % self.attempts - attempt % self.count] = 2
        more = [0.5 * place * ~leaping, number, 2 * age[:, None] / ATTEMPT, 3 * leaping]
        return self._observe(episodes, more, ~leaping)

    def _choose(self, targets: Floats, attempt: Ints) -> tuple[Ints, Floats]:
        """Each episode's family, and the logarithms of that family's centre for the target."""
        family, centres = attempt % self.count, np.empty((len(targets), len(self.grid.names)))
        logs = np.log(np.abs(targets.take(self.columns, axis=1)))
        _predict(self.prediction, logs, family, centres, np.empty(self.count))
        return family, centres


def _given_targets(families: Families) -> tuple[_Prediction, Floats]:
    """The Gaussians conditioned on a target, and the covariances of the designs that are left."""
    split, joint = len(families.specs), families.covariances
    precisions: Any = np.linalg.inv(joint[:, :split, :split])
    slopes = joint[:, split:, :split] @ precisions
    peaks = np.log(families.weights) + np.linalg.slogdet(precisions)[1] / 2
    targets, centres = np.split(families.centres, [split], axis=1)
    left = joint[:, split:, split:] - slopes @ joint[:, :split, split:]
    return _Prediction(targets.T.copy(), precisions.T.copy(), peaks, centres.copy(), slopes), left


@entry_point
def _predict(
    known: _Prediction, logs: Floats, families: Ints, centres: Floats, scores: Floats
) -> None:
    """`families` holds ranks by likelihood, which become the families' numbers."""
    specs = logs.shape[1]
    for row in range(len(logs)):
        for family in range(len(scores)):
            scores[family] = known.peaks[family]
        for first in range(specs):
            for second in range(first + 1):
                one, other = logs[row, first], logs[row, second]
                share = 0.5 if first == second else 1.0
                for family in range(len(scores)):
                    weight = share * known.precisions[first, second, family]
                    offset = one - known.targets[first, family]
                    scores[family] -= weight * offset * (other - known.targets[second, family])
        best = 0
        for _ in range(families[row] + 1):
            for family in range(len(scores) - 1, -1, -1):
                if scores[family] >= scores[best]:
                    best = family
            scores[best] = -np.inf
        families[row] = best
        for column in range(centres.shape[1]):
            centres[row, column] = known.centres[best, column]
            for spec in range(specs):
                offset = logs[row, spec] - known.targets[spec, best]
                centres[row, column] += known.slopes[best, column, spec] * offset


@entry_point
def _add_products(matrices: Floats, families: Ints, vectors: Floats, sums: Floats) -> None:
    """To each row of `sums`, its family's matrix times its vector."""
    for row in range(len(sums)):
        for first in range(sums.shape[1]):
            total = 0.0
            for second in range(sums.shape[1]):
                total += matrices[families[row], first, second] * vectors[row, second]
            sums[row, first] += total


@entry_point
def _round(logs: Floats, families: Ints, axes: Floats, orders: Ints, grid: Floats) -> None:
    """Round each parameter but the finest by sliding along its axis.

    The finer ones make up for it, so that ratios which the family keeps, such as a current
    mirror's, survive a coarse grid. `grid` has the lowest values, the steps and the last indices.
    """
    width = logs.shape[1]
    for rank in range(width - 1):
        for row in range(len(logs)):  # Innermost, so that the processor overlaps the rows.
            family = families[row]
            column = orders[family, rank]
            wanted, low, step = logs[row, column], grid[0, column], grid[1, column]
            index = min(max(np.rint((math.exp(wanted) - low) / step), 0.0), grid[2, column])
            slide = (math.log(low + index * step) - wanted) / axes[family, column, column]
            for other in range(width):
                logs[row, other] += axes[family, other, column] * slide
