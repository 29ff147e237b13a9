"""A map of a network, coloured by how much the delay on each road has changed."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure
from matplotlib.transforms import offset_copy

from orchestrator.toolkit.support import write_atomically

_MOST_LABELS = 40
_ASIDE = 0.003
"""Each direction is drawn this share of the map to its right, so that both can be seen."""


def draw_delay_map(
    edges: Mapping[str, Sequence[tuple[float, float]]],
    lights: Mapping[str, tuple[float, float]],
    changes: Mapping[str, float],
    levels: Mapping[str, str],
    title: str,
    path: Path,
) -> None:
    """`changes` are seconds by edge, and `levels` a text for each light."""
    figure = Figure(figsize=(10, 8), layout="constrained")
    axes = figure.subplots()
    extent = np.ptp(np.concatenate(list(edges.values())), axis=0).max()
    shapes = {name: _aside(np.array(x), _ASIDE * extent) for name, x in edges.items()}
    axes.add_collection(LineCollection(list(shapes.values()), colors="0.85", linewidths=0.7))
    used = sorted(changes, key=lambda edge: abs(changes[edge]))
    values = np.array([changes[edge] for edge in used])
    lines = [shapes[edge] for edge in used]
    # One jammed road must not wash out the colours of the others.
    scale = CenteredNorm(halfrange=max(1.0, np.percentile(np.abs([0, *values]), 98)))
    axes.add_collection(LineCollection(lines, colors="0.55", linewidths=3.2))
    roads = LineCollection(lines, array=values, cmap="RdBu_r", norm=scale, linewidths=2.6)
    axes.add_collection(roads)
    beside = offset_copy(axes.transData, figure, 6, 6, "points")
    box = {"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 1}
    for name, text in levels.items():
        axes.plot(*lights[name], "o", color="black", markersize=4)
        if len(levels) <= _MOST_LABELS:
            axes.text(*lights[name], text, transform=beside, fontsize=8, bbox=box)
    axes.autoscale_view()
    axes.set_aspect("equal", "datalim")
    axes.set_title(title, loc="left", fontsize=11, parse_math=False)
    axes.set_xlabel("metres; dots are the lights, with their level of service before and after")
    label = "seconds a vehicle on each road (blue is better)"
    figure.colorbar(roads, ax=axes, label=label, extend="both", pad=0.01)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=110)
    write_atomically(path, picture.getvalue())


def _aside(points: np.typing.NDArray[np.float64], metres: float) -> np.typing.NDArray[np.float64]:
    east, north = (points[-1] - points[0]) / max(np.hypot(*(points[-1] - points[0])), 1e-9)
    return np.asarray(points + metres * np.array([north, -east]))
