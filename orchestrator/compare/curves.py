"""A group's learning curve: its seeds' journals on one grid, with a band."""

import contextlib
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from orchestrator.compare.statistics import band
from orchestrator.policy.layout import Array
from orchestrator.runs.folder import Run
from orchestrator.runs.journal import Point, read_points
from orchestrator.support.errors import UserError

Axis = Literal["step", "seconds"]
GRID = 60


class Curve(NamedTuple):
    x: Array
    centre: Array
    low: Array
    high: Array


def read_journals(runs: Sequence[Run]) -> list[list[Point]]:
    journals = []
    for run in runs:
        with contextlib.suppress(UserError, OSError):
            journals.append(read_points(run.folder)[0])
    return journals


def curve(journals: Sequence[Sequence[Point]], key: str, axis: Axis) -> Curve | None:
    """The curve over the range that every seed covers, so that no part rests on only some seeds."""
    seeds = []
    for points in journals:
        pairs = np.array([(p[axis], p["metrics"][key]) for p in points if key in p["metrics"]])
        if len(pairs) and len(pairs := pairs[np.isfinite(pairs[:, 1])]):
            seeds.append(pairs[pairs[:, 0].argsort(kind="stable")].T)
    if not seeds:
        return None
    first, last = max(x[0] for x, _ in seeds), min(x[-1] for x, _ in seeds)
    if first >= last:  # Such curves share no stretch, so draw one point.
        grid = np.median([x[-1] for x, _ in seeds], keepdims=True)
        return Curve(grid, *band(np.array([y[-1:] for _, y in seeds])))
    grid = np.linspace(first, last, GRID)
    return Curve(grid, *band(np.array([np.interp(grid, x, y) for x, y in seeds])))
