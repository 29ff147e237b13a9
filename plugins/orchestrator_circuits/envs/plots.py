"""Pictures: targets in spec space, and success against simulations."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import (
    EngFormatter,
    LogLocator,
    NullFormatter,
    StrMethodFormatter,
)

from orchestrator_circuits.circuit.circuit import Circuit, Flags, Floats

Rows = Sequence[Mapping[str, Any]]
_MAX_SPECS = 4
BLUE, ORANGE = "#0072b2", "#d55e00"
COLOURS = (BLUE, "#7f7f7f", "#009e73", ORANGE, "#cc79a7", "#e69f00", "#56b4e9", "#000000")


def plot_targets(circuit: Circuit, rows: Rows, label: str, path: Path) -> None:
    """Reached and missed targets, in a panel for each pair of specs that vary."""
    reached = np.array([row["success"] == 1 for row in rows])
    columns = {
        f"target {name}" + (f" ({spec.unit})" if spec.unit else ""): _column(rows, f"target_{name}")
        for name, spec in circuit.description.specs.items()
    }
    varying = [name for name, values in columns.items() if np.ptp(values) > 0] or [*columns][:1]
    telling = sorted(varying, key=lambda name: -_separation(columns[name], reached))[:_MAX_SPECS]
    shown = [name for name in varying if name in telling]
    if len(shown) == 1:
        columns["simulations"] = _column(rows, "simulations")
        shown.append("simulations")
    pairs = list(combinations(shown, 2))
    across = min(len(pairs), 3)
    down = len(pairs) // across
    figure = Figure(figsize=(max(4 * across, 6), 3.3 * down + 0.7), layout="constrained")
    for index, pair in enumerate(pairs, start=1):
        axes = figure.add_subplot(down, across, index)
        x, y = (columns[name] for name in pair)
        axes.scatter(x[reached], y[reached], 10, BLUE, alpha=0.45, lw=0, label="reached")
        axes.scatter(x[~reached], y[~reached], 22, ORANGE, marker="x", lw=1.2, label="missed")
        for name, axis, set_scale in zip(
            pair, (axes.xaxis, axes.yaxis), (axes.set_xscale, axes.set_yscale), strict=True
        ):
            if 0 < 30 * columns[name].min() < columns[name].max():
                set_scale("log")
                axis.set_major_locator(LogLocator(subs=(1, 3)))
                axis.set_minor_formatter(NullFormatter())
            axis.set_major_formatter(EngFormatter(sep=""))
            axis.set_label_text(name, parse_math=False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    save(figure, f"{label}: {reached.sum():,} of {len(rows):,} targets reached", path)


def _separation(values: Floats, reached: Flags) -> float:
    """How far apart the reached and the missed lie in this spec, by their mean ranks."""
    if reached.all() or not reached.any():
        return 0.0
    ranks = values.argsort().argsort()
    return float(abs(ranks[reached].mean() - ranks[~reached].mean()))


def plot_budget(methods: Mapping[str, Rows], label: str, path: Path) -> None:
    """The share of cases that each method meets within a number of simulations."""
    figure = Figure(figsize=(8, 4.2), layout="constrained")
    axes = figure.subplots()
    for index, (name, rows) in enumerate(methods.items()):
        spent, met = _column(rows, "simulations"), _column(rows, "success") == 1
        budgets = np.unique(np.append(spent, 1))
        shares = 100 * np.sort(spent[met]).searchsorted(budgets, "right") / len(rows)
        axes.step(
            budgets,
            shares,
            where="post",
            color=COLOURS[index % len(COLOURS)],
            marker="o",
            markevery=[-1],
            label=f"{name.replace('_', ' ')}: {shares[-1]:.1f} %",
        )
    axes.set(xscale="log", ylim=(-2, 102))
    axes.set(xlabel="simulations allowed for a case", ylabel="cases that meet every spec (%)")
    axes.set_xlim(0.9, max(axes.get_xlim()[1], 11))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right center", frameon=False)
    save(figure, label, path)


def _column(rows: Rows, key: str) -> Floats:
    return np.array([row[key] for row in rows], np.float64)


def save(figure: Figure, title: str, path: Path) -> None:
    figure.suptitle(title, parse_math=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)
