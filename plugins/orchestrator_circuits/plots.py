"""Where in spec space a policy reaches its targets."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

from orchestrator_circuits.circuit import UNITS, Circuit

_MAX_PANELS = 6


def plot_targets(
    circuit: Circuit, rows: Sequence[Mapping[str, Any]], label: str, path: Path
) -> None:
    """Reached and missed targets, in a panel for each pair of specs that vary."""
    reached = np.array([row["success"] == 1 for row in rows])
    targets = {name: np.array([row[f"target_{name}"] for row in rows]) for name in circuit.specs}
    varying = [name for name, values in targets.items() if np.ptp(values) > 0]
    pairs = list(combinations(varying if len(varying) > 1 else targets, 2))[:_MAX_PANELS]
    across = min(len(pairs), 3)
    down = -(-len(pairs) // across)
    figure = Figure(figsize=(max(4 * across, 6), 3.3 * down + 0.7), layout="constrained")
    for index, pair in enumerate(pairs, start=1):
        axes = figure.add_subplot(down, across, index)
        x, y = (targets[name] for name in pair)
        axes.scatter(x[reached], y[reached], 10, "#0072b2", alpha=0.45, lw=0, label="reached")
        axes.scatter(x[~reached], y[~reached], 22, "#d55e00", marker="x", lw=1.2, label="missed")
        for name, axis, set_scale in zip(
            pair, (axes.xaxis, axes.yaxis), (axes.set_xscale, axes.set_yscale), strict=True
        ):
            if targets[name].max() > 30 * targets[name].min():
                set_scale("log")
                axis.set_major_locator(LogLocator(subs=(1, 3)))
                axis.set_minor_formatter(NullFormatter())
            axis.set_major_formatter(EngFormatter(sep=""))
            axis.set_label_text(f"target {name} ({UNITS[circuit.description.specs[name].measure]})")
    figure.suptitle(f"{label}: {reached.sum():,} of {len(rows):,} targets reached")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)
