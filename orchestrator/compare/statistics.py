"""Estimates over seeds, as Agarwal et al. (2021) advise for the few runs that RL can afford.

Their bootstrap pools the runs of many tasks. On the seeds of one it is far too narrow, as it never
reaches past the scores that were seen, so the 95 % intervals here are not theirs.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtrit

from orchestrator.policy.layout import Array
from orchestrator.support.intervals import SKEWED_QUANTILE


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
    wins = (np.sign(np.subtract.outer(np.sort(ours), np.sort(theirs))) + 1) / 2
    chance, fewest = float(wins.mean()), min(wins.shape)
    if fewest < 2:
        return Estimate(chance, math.nan, math.nan)
    # Brunner and Munzel's interval, from how the seeds differ in their share of wins.
    variance = sum(shares.var(ddof=1) / len(shares) for shares in (wins.mean(0), wins.mean(1)))
    half = stdtrit(fewest - 1, 0.975) * math.sqrt(variance)
    # It has no width when one group wins every pair. Agresti and Coull's has: it takes the chance
    # for a success rate, with a trial for each seed of the smaller group.
    added = ndtri(0.975) ** 2
    rate = (chance * fewest + added / 2) / (fewest + added)
    reach = math.sqrt(added * rate * (1 - rate) / (fewest + added))
    low, high = min(chance - half, rate - reach), max(chance + half, rate + reach)
    return Estimate(chance, max(0.0, float(low)), min(1.0, float(high)))
