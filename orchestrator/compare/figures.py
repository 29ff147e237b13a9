"""A ranking's picture. Group names stay out of it: the page's table gives each one's colour."""

import io
import warnings
from collections.abc import Sequence

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.gridspec import GridSpec
from matplotlib.ticker import EngFormatter, MaxNLocator

from orchestrator.compare.aggregate import Aggregate
from orchestrator.compare.curves import Axis, Curve, curve, read_journals
from orchestrator.compare.rankings import Ranking
from orchestrator.compare.statistics import profile, rate_interval

_AXES: dict[Axis, str] = {"step": "environment steps", "seconds": "seconds of training"}
_STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.family": "sans-serif",
    "font.size": 9,
    "svg.fonttype": "none",  # the browser sets the text, in whatever script it is
    "svg.hashsalt": "compare",
    "text.parse_math": False,
    "text.usetex": False,
}


def draw(ranking: Ranking, colours: Sequence[str], max_seeds: int) -> tuple[bytes, bytes]:
    """As SVG, for a wide screen and for a phone. Each group that is drawn has a colour."""
    with rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        is_aggregate = isinstance(ranking, Aggregate)
        figure = Figure(figsize=(11, 3.6 if is_aggregate else 5.2))
        margins = {"left": 0.065, "right": 0.985, "top": 0.97, "wspace": 0.27, "hspace": 0.28}
        bottom = 0.47 / figure.get_figheight()
        cells = figure.add_gridspec(1 if is_aggregate else 2, 3, bottom=bottom, **margins)
        _draw_scores(figure.add_subplot(cells[:, 0]), ranking, colours)
        if isinstance(ranking, Aggregate):
            _draw_profiles(figure.add_subplot(cells[0, 1:]), ranking, colours)
        else:
            _draw_training(figure, cells, ranking, colours, max_seeds)
        wide = _as_svg(figure)
        count = len(figure.axes)
        figure.set_size_inches(3.8, height := 2.5 * count)
        edges = {"left": 0.2, "right": 0.96, "top": 1 - 0.1 / height, "bottom": 0.5 / height}
        column = figure.add_gridspec(count, 1, hspace=0.32, **edges)
        for row, axes in enumerate(figure.axes):
            axes.set_subplotspec(column[row, 0])
        return wide, _as_svg(figure)


def _as_svg(figure: Figure) -> bytes:
    figure.savefig(picture := io.BytesIO(), format="svg", metadata={"Date": None})
    return picture.getvalue()


def _draw_training(
    figure: Figure, cells: GridSpec, ranking: Ranking, colours: Sequence[str], max_seeds: int
) -> None:
    journals = [read_journals(entry.runs[:max_seeds]) for entry in ranking.entries[: len(colours)]]
    rows = {
        f"validation/{ranking.set_name}/{ranking.metric}": f"validation {ranking.metric}",
        "train/return": "training return",
    }
    for row, (key, label) in enumerate(rows.items()):
        for column, axis in enumerate(_AXES, 1):
            axes = figure.add_subplot(cells[row, column])
            _draw_curves(axes, [curve(group, key, axis) for group in journals], colours)
            _label(axes, _AXES[axis], label)
            if axis == "step":
                axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def _draw_profiles(axes: Axes, aggregate: Aggregate, colours: Sequence[str]) -> None:
    thresholds, curves = np.linspace(0, 1, 200, endpoint=False), []
    for entry in aggregate.entries[: len(colours)]:
        shares = profile(table := aggregate.tables[entry.name], thresholds)
        curves.append(Curve(thresholds, shares, *rate_interval(shares, table.size)))
    _draw_curves(axes, curves, colours)
    _label(axes, "normalised score", "share of runs above it")


def _draw_scores(axes: Axes, ranking: Ranking, colours: Sequence[str]) -> None:
    shown = list(zip(ranking.entries, colours, strict=False))
    for rank, (entry, colour) in enumerate(shown, 1):
        value, low, high = entry.score
        scores = (
            ranking.tables[entry.name].ravel() if isinstance(ranking, Aggregate) else entry.scores
        )
        spread = np.linspace(-0.15, 0.15, len(scores) + 2)[1:-1]
        axes.fill_between([rank - 0.3, rank + 0.3], low, high, color=colour, alpha=0.25, lw=0)
        axes.plot([rank - 0.3, rank + 0.3], [value, value], color=colour, lw=2)
        axes.plot(rank + spread, scores, ".", color=colour, ms=4)
    for name, value in ranking.baselines.items():
        axes.axhline(value, color="grey", ls="--", lw=1)
        place = axes.get_yaxis_transform()
        axes.text(0.02, value, name.replace("_", " "), color="grey", va="bottom", transform=place)
    _label(axes, "rank", f"{ranking.split} {ranking.metric}")
    axes.set_xticks(range(1, len(shown) + 1), map(str, ranking.ranks[: len(shown)]))
    axes.set_xlim(0.4, len(shown) + 0.6)


def _draw_curves(axes: Axes, curves: Sequence[Curve | None], colours: Sequence[str]) -> None:
    for line, colour in zip(curves, colours, strict=False):
        if line is not None:
            axes.fill_between(line.x, line.low, line.high, color=colour, alpha=0.18, lw=0)
            axes.plot(line.x, line.centre, "-" if len(line.x) > 1 else "o", color=colour)
    if not axes.lines:
        axes.text(0.5, 0.5, "nothing logged", ha="center", color="grey", transform=axes.transAxes)


def _label(axes: Axes, x: str, y: str) -> None:
    axes.set_xlabel(x)
    axes.set_ylabel(y)
    axes.grid(alpha=0.25)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
