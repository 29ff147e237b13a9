"""Estimates over seeds, as Agarwal et al. (2021) advise for the few runs that RL can afford.

Intervals are 95 % percentile bootstraps. The resamples are seeded, so a report can be repeated.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from orchestrator.policy.layout import Array

RESAMPLES = 2000


class Estimate(NamedTuple):
    """The ends of the interval are NaN where there is one seed."""

    value: float
    low: float
    high: float


def _ranks(count: int, stream: int) -> Array:
    """A row per resample: the places, in order, of the values that it draws."""
    return np.sort(np.random.default_rng([count, stream]).integers(count, size=(RESAMPLES, count)))


def _shares(ranks: Array, count: int) -> Array:
    """For each row, the share of it that each of `count` places takes."""
    cells = ranks + count * np.arange(len(ranks))[:, None]
    tally = np.bincount(cells.ravel(), minlength=len(ranks) * count)
    return tally.reshape(len(ranks), count) / int(ranks.shape[1])


def _middle(count: int) -> slice:
    return slice(count // 4, count - count // 4)


@functools.lru_cache(64)
def _middle_shares(count: int) -> Array:
    # Which places fall in a resample's middle half does not depend on the values, so the bootstrap
    # of any sorted values, or of a whole curve of them, is one product with this matrix.
    return _shares(_ranks(count, 0)[:, _middle(count)], count)


@functools.lru_cache(64)
def _whole_shares(count: int, stream: int) -> Array:
    return _shares(_ranks(count, stream), count)


def _ends(resampled: Array) -> tuple[Array, Array]:
    ordered, tail = np.sort(resampled, axis=0), RESAMPLES // 40
    return ordered[tail], ordered[-1 - tail]


def band(curves: Array) -> tuple[Array, Array, Array]:
    """The interquartile mean of each column, and its interval. A row is a seed."""
    ordered, count = np.sort(curves, axis=0), len(curves)
    centre = ordered[_middle(count)].mean(0)
    if count < 2:
        return centre, centre * math.nan, centre * math.nan
    return centre, *_ends(_middle_shares(count) @ ordered)


def interquartile_mean(scores: ArrayLike) -> Estimate:
    """The mean without the lowest and the highest quarter, each rounded down to whole seeds."""
    return Estimate(*(float(x[0]) for x in band(np.asarray(scores, float)[:, None])))


def chance_above(ours: ArrayLike, theirs: ArrayLike) -> Estimate:
    """The probability that a seed of ours scores above a seed of theirs. A tie counts half."""
    wins = (np.sign(np.subtract.outer(np.sort(ours), np.sort(theirs))) + 1) / 2
    if min(wins.shape) < 2:
        return Estimate(float(wins.mean()), math.nan, math.nan)
    rows, columns = _whole_shares(wins.shape[0], 1), _whole_shares(wins.shape[1], 2)
    low, high = np.clip(_ends(((rows @ wins) * columns).sum(1)), 0, 1)
    return Estimate(float(wins.mean()), float(low), float(high))
