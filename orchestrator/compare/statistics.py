"""Estimates over seeds, as Agarwal et al. (2021) advise for the few runs that RL can afford.

Their bootstrap pools the runs of many tasks. On the seeds of one it is far too narrow, as it never
reaches past the scores that were seen, so the 95 % intervals here are not theirs.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtrit

from orchestrator.policy.layout import Array
from orchestrator.support.intervals import SKEWED_QUANTILE

DRAWS = 2000


class Estimate(NamedTuple):
    """The ends of the interval are NaN where there is one seed."""

    value: float
    low: float
    high: float


def band(curves: Array) -> tuple[Array, Array, Array]:
    """The interquartile mean of each column, and its interval. A row is a seed."""
    ordered, count = np.sort(curves, axis=0), len(curves)
    middle = ordered[count // 4 : count - count // 4]
    centre, kept = middle.mean(0), len(middle)
    if count < 2:
        return centre, centre * math.nan, centre * math.nan
    winsorised = np.clip(ordered, middle[0], middle[-1])
    yuen = stdtrit(kept - 1, 0.975) * np.sqrt(winsorised.var(0) * count / kept / (kept - 1))
    # Yuen's interval for a trimmed mean is too narrow when the few middle seeds happen to agree,
    # as they do at a score's ceiling. Student's also sees the outer seeds.
    student = stdtrit(count - 1, SKEWED_QUANTILE) * ordered.std(0, ddof=1) / math.sqrt(count)
    half = np.maximum(yuen, student)
    return centre, centre - half, centre + half


def interquartile_mean(scores: ArrayLike) -> Estimate:
    """The mean without the lowest and the highest quarter, each rounded down to whole seeds."""
    return Estimate(*(float(x[0]) for x in band(np.asarray(scores, float)[:, None])))


def chance_above(ours: ArrayLike, theirs: ArrayLike) -> Estimate:
    """The probability that a seed of ours scores above a seed of theirs. A tie counts half."""
    return chance_above_on_average([ours], [theirs])


def chance_above_on_average(ours: Sequence[ArrayLike], theirs: Sequence[ArrayLike]) -> Estimate:
    """Agarwal et al.'s probability of improvement. Each has the scores of its seeds for each env.

    One seed says nothing of how seeds vary, so it gives NaN.
    """
    pairs = zip(ours, theirs, strict=True)
    wins = [(np.sign(np.subtract.outer(np.sort(a), np.sort(b))) + 1) / 2 for a, b in pairs]
    chance, fewest = float(np.mean([x.mean() for x in wins])), min(min(x.shape) for x in wins)
    if fewest < 2:
        return Estimate(math.nan, math.nan, math.nan)
    # Brunner and Munzel's interval, from how the seeds differ in their share of wins.
    variances = [sum(x.mean(axis).var(ddof=1) / x.shape[1 - axis] for axis in (0, 1)) for x in wins]
    half = stdtrit(_freedom(variances, fewest), 0.975) * math.sqrt(sum(variances)) / len(wins)
    # That interval has no width when one group wins every pair. So also take Agresti and Coull's,
    # which treats the chance as a success rate with a trial per seed of the smaller group.
    low, high = rate_interval(chance, fewest * len(wins))
    return Estimate(chance, max(0.0, min(chance - half, low)), min(1.0, max(chance + half, high)))


def rate_interval(rate: Any, trials: int) -> tuple[Any, Any]:
    """The 95 % Agresti-Coull interval, for one rate or an array of them."""
    added = ndtri(0.975) ** 2
    centre = (rate * trials + added / 2) / (trials + added)
    reach = np.sqrt(added * centre * (1 - centre) / (trials + added))
    return np.clip(centre - reach, 0, 1), np.clip(centre + reach, 0, 1)


def _freedom(variances: ArrayLike, seeds: int) -> float:
    """Satterthwaite's degrees of freedom, for a sum of one variance from each env."""
    squares = np.square(variances).sum()
    return float((seeds - 1) * (np.sum(variances) ** 2 / squares if squares else 1))


def _middle_mean(values: Array) -> Array:
    """The interquartile mean of each row."""
    quarter = values.shape[-1] // 4
    return np.asarray(np.sort(values)[..., quarter : values.shape[-1] - quarter].mean(-1))


def stratified_iqm(scores: Array) -> Estimate:
    """The interquartile mean of all runs together. A row is a seed, and a column an env.

    The bootstrap draws seeds within each env. It draws one fewer than there are, and Student's
    quantile takes the place of the percentiles, since those are too narrow for a few seeds.
    """
    seeds, envs = scores.shape
    value = float(_middle_mean(scores.ravel()))
    if seeds < 2:
        return Estimate(value, math.nan, math.nan)
    rows = np.random.default_rng(0).integers(seeds, size=(DRAWS, seeds - 1, envs))
    error = _middle_mean(scores[rows, np.arange(envs)].reshape(DRAWS, -1)).std()
    half = stdtrit(_freedom(scores.var(0), seeds), SKEWED_QUANTILE) * float(error)
    return Estimate(value, value - half, value + half)


def profile(scores: Array, thresholds: Array) -> Array:
    """Agarwal et al.'s performance profile: the share of runs that score above each threshold."""
    return np.asarray((scores.reshape(-1, 1) > thresholds).mean(0))
