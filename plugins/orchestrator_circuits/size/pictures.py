"""Pictures of a sized design: its Bode plot, its step response, its draws and a trade-off."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, NullFormatter

from orchestrator_circuits.circuit.circuit import Floats
from orchestrator_circuits.circuit.simulator import Complexes
from orchestrator_circuits.envs.plots import BLUE, COLOURS, ORANGE
from orchestrator_circuits.size.trade_off import TradeOff
from orchestrator_circuits.variation.draws import Draws

_NAMED_CURVES = 16


def bode(hertz: Floats, responses: Mapping[str, Complexes], named: list[str]) -> Figure:
    """A line per corner. An inverting circuit's phase is shifted by 180°, as for `phm`."""
    figure = Figure(figsize=(8, 6), layout="constrained")
    level: Axes
    level, angle = figure.subplots(2, sharex=True)
    for name, response in responses.items():
        decibels = 20 * np.log10(np.abs(response).clip(1e-20))
        degrees = np.degrees(np.unwrap(np.angle(-response if response[0].real < 0 else response)))
        style = _style(name, named)
        level.semilogx(hertz, decibels, **style)
        angle.semilogx(hertz, degrees, **style | {"label": None})
        if name in named and decibels[0] > 0 and (after := (decibels < 0).argmax()):
            around = [after, after - 1]
            crossing = np.exp(np.interp(0, decibels[around], np.log(hertz[around])))
            level.plot(crossing, 0, "o", color=style["color"], ms=4)
            phase = np.interp(0, decibels[around], degrees[around])
            angle.plot(crossing, phase, "o", color=style["color"], ms=4)
    level.set(ylabel="magnitude (dB)", xlim=(hertz[0], hertz[-1]))
    angle.set(ylabel="phase (degrees)", xlabel="frequency (Hz)")
    angle.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 1.5, 3, 4.5, 9, 10]))
    angle.xaxis.set_major_formatter(EngFormatter(sep=""))
    return _finished(figure, len(responses) > 1)


def steps(responses: Mapping[str, Floats], named: list[str]) -> Figure:
    """Each response is a row of seconds and a row of the output's change."""
    figure = Figure(figsize=(8, 4.2), layout="constrained")
    axes = figure.subplots()
    for name, (seconds, change) in responses.items():
        axes.plot(seconds, 100 * change, **_style(name, named))
    axes.set(xlabel="time (s)", ylabel="output (% of the step)")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.margins(x=0)
    return _finished(figure, len(responses) > 1)


def corners_to_name(names: list[str], worst: list[str]) -> list[str]:
    """All of a few corners. Of many, the first and those where a spec is worst."""
    return (
        names
        if len(names) <= _NAMED_CURVES
        else [*dict.fromkeys([names[0], *worst])][:_NAMED_CURVES]
    )


def histograms(draws: Draws) -> Figure:
    """A panel per spec, with its target if that is near."""
    specs = list(draws.circuit.description.specs.items())
    across = min(len(specs), 3)
    down = -(-len(specs) // across)
    figure = Figure(figsize=(3.2 * across, 2.3 * down), layout="constrained")
    for column, (name, spec) in enumerate(specs):
        axes, (counts, edges) = (
            figure.add_subplot(down, across, column + 1),
            draws.histogram(column),
        )
        target, unit = draws.targets[column], spec.unit
        if unit == "V/V" and (edges > 0).all():
            edges, target, unit = 20 * np.log10(edges), 20 * np.log10(target), "dB"
        elif unit == "m²":
            edges, target, unit = edges * 1e12, target * 1e12, "µm²"
        if len(counts) > 1:
            axes.stairs(counts, edges, fill=True, color=BLUE)
        else:
            axes.vlines(edges[:1], 0, counts, color=BLUE, lw=4)
        if len(edges) and abs(target - edges.mean()) <= 2 * np.ptp(edges):
            axes.axvline(target, color=ORANGE, ls="--")
        axes.set_xlabel(f"{name} ({unit})" if unit else name, parse_math=False)
        axes.set_ylabel("draws" * (column % across == 0))
        axes.xaxis.set_major_locator(MaxNLocator(4))
        if unit not in ("dB", "deg", "µm²"):
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return figure


def trade_off(found: TradeOff) -> Figure:
    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes, spec, unit = figure.subplots(), found.spec, found.spec.unit
    targets = np.array([each.targets[found.columns[0]] for each in found.points])
    if unit == "V/V":
        targets, unit = 20 * np.log10(targets), "dB"
    costs = found.costs * (1e12 if found.least == "area" else 1)
    is_verified = np.array([each.is_verified for each in found.points])
    order = [each for each in targets.argsort() if is_verified[each]]
    axes.plot(targets[order], costs[order], "o-", color=BLUE, label="verified on ngspice")
    axes.plot(targets[~is_verified], costs[~is_verified], "x", color=ORANGE, label="not verified")
    for number, place in enumerate(zip(targets, costs, strict=True), 1):
        axes.annotate(str(number), place, xytext=(-4, 7), textcoords="offset points")
    if 0 < 30 * targets.min() < targets.max():
        axes.set_xscale("log")
    axes.set_xlabel(f"target {spec.quantity}" + f" ({unit})" * bool(unit), parse_math=False)
    axes.set_ylabel(f"{found.cost_name} ({'µm²' if found.least == 'area' else 'A'})")
    axes.margins(y=0.12)
    axes.set_ylim(bottom=0)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(EngFormatter(sep=""))
        axis.set_minor_formatter(NullFormatter())
    if not is_verified.all():
        axes.legend(loc="lower right")
    return _finished(figure, has_legend=False)


def _style(name: str, named: list[str]) -> dict[str, Any]:
    if name not in named:
        return {"color": "#c8c8c8", "linewidth": 0.6, "zorder": 1}
    turn, index = divmod(named.index(name), len(COLOURS))
    return {"color": COLOURS[index], "linestyle": ("-", "--")[turn], "label": name}


def _finished(figure: Figure, has_legend: bool) -> Figure:
    for axes in figure.axes:
        axes.grid(alpha=0.3)
    if has_legend:
        figure.legend(loc="outside lower center", frameon=False, ncols=2, fontsize="small")
    return figure
