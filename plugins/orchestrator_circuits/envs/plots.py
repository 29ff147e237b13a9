"""Pictures: targets in spec space, success against simulations, and a design's Bode plot."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import (
    EngFormatter,
    LogLocator,
    MaxNLocator,
    NullFormatter,
    StrMethodFormatter,
)

from orchestrator_circuits.circuit.circuit import Circuit, Flags, Floats
from orchestrator_circuits.circuit.simulator import Complexes

Rows = Sequence[Mapping[str, Any]]
_MAX_SPECS = 4
_BLUE, _ORANGE = "#0072b2", "#d55e00"
_COLOURS = (_BLUE, "#7f7f7f", "#009e73", _ORANGE, "#cc79a7", "#e69f00", "#56b4e9", "#000000")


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
        axes.scatter(x[reached], y[reached], 10, _BLUE, alpha=0.45, lw=0, label="reached")
        axes.scatter(x[~reached], y[~reached], 22, _ORANGE, marker="x", lw=1.2, label="missed")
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
    _save(figure, f"{label}: {reached.sum():,} of {len(rows):,} targets reached", path)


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
            color=_COLOURS[index % len(_COLOURS)],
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
    _save(figure, label, path)


def plot_bode(hertz: Floats, responses: Mapping[str, Complexes], title: str, path: Path) -> None:
    """A line per corner. The phase is against that at the lowest frequency's sign, as in `phm`."""
    figure = Figure(figsize=(8, 5.5), layout="constrained")
    level: Axes
    level, angle = figure.subplots(2, sharex=True)
    for index, (name, response) in enumerate(responses.items()):
        decibels = 20 * np.log10(np.abs(response).clip(1e-20))
        degrees = np.degrees(np.unwrap(np.angle(-response if response[0].real < 0 else response)))
        style: dict[str, Any] = {
            "color": _COLOURS[index % len(_COLOURS)],
            "linestyle": ("-", "--", ":", "-.")[index // len(_COLOURS) % 4],
        }
        level.semilogx(hertz, decibels, label=name, **style)
        angle.semilogx(hertz, degrees, **style)
        if decibels[0] > 0 and (after := (decibels < 0).argmax()):
            around = [after, after - 1]
            crossing = np.exp(np.interp(0, decibels[around], np.log(hertz[around])))
            level.plot(crossing, 0, "o", color=style["color"], ms=4)
            phase = np.interp(0, decibels[around], degrees[around])
            angle.plot(crossing, phase, "o", color=style["color"], ms=4)
    level.set(ylabel="magnitude (dB)", xlim=(hertz[0], hertz[-1]))
    angle.set(ylabel="phase (degrees)", xlabel="frequency (Hz)")
    angle.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 1.5, 3, 4.5, 9, 10]))
    angle.xaxis.set_major_formatter(EngFormatter(sep=""))
    level.grid(alpha=0.3)
    angle.grid(alpha=0.3)
    if len(responses) > 1:
        figure.legend(loc="outside right center", frameon=False, ncols=-(-len(responses) // 22))
    _save(figure, title, path)


def _column(rows: Rows, key: str) -> Floats:
    return np.array([row[key] for row in rows], np.float64)


def _save(figure: Figure, title: str, path: Path) -> None:
    figure.suptitle(title, parse_math=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)
