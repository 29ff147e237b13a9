"""A ranking's picture. Group names stay out of it: the page's table gives each one's colour."""

import io
import warnings
from collections.abc import Sequence

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from orchestrator.compare.curves import Axis, Curve, curve, read_journals
from orchestrator.compare.rankings import Ranking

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


def draw(ranking: Ranking, colours: Sequence[str], max_seeds: int) -> bytes:
    """As SVG: the scores of a group for each colour, and their curves over steps and time."""
    journals = [read_journals(entry.runs[:max_seeds]) for entry in ranking.entries[: len(colours)]]
    rows = {
        f"validation/{ranking.set_name}/{ranking.metric}": f"validation {ranking.metric}",
        "train/return": "training return",
    }
    with rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(11, 5.2))
        cells = figure.add_gridspec(
            2, 3, left=0.065, right=0.985, top=0.97, bottom=0.09, wspace=0.27, hspace=0.28
        )
        _draw_scores(figure.add_subplot(cells[:, 0]), ranking, colours)
        for row, (key, label) in enumerate(rows.items()):
            for column, axis in enumerate(_AXES, 1):
                axes = figure.add_subplot(cells[row, column])
                _draw_curves(axes, [curve(group, key, axis) for group in journals], colours)
                _label(axes, _AXES[axis], label)
                if axis == "step":
                    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        figure.savefig(picture := io.BytesIO(), format="svg", metadata={"Date": None})
    return picture.getvalue()


def _draw_scores(axes: Axes, ranking: Ranking, colours: Sequence[str]) -> None:
    shown = list(zip(ranking.entries, colours, strict=False))
    for rank, (entry, colour) in enumerate(shown, 1):
        value, low, high = entry.score
        spread = np.linspace(-0.15, 0.15, len(entry.scores) + 2)[1:-1]
        axes.fill_between([rank - 0.3, rank + 0.3], low, high, color=colour, alpha=0.25, lw=0)
        axes.plot([rank - 0.3, rank + 0.3], [value, value], color=colour, lw=2)
        axes.plot(rank + spread, entry.scores, ".", color=colour, ms=4)
    for name, value in ranking.baselines.items():
        axes.axhline(value, color="grey", ls="--", lw=1)
        place = axes.get_yaxis_transform()
        axes.text(0.02, value, name.replace("_", " "), color="grey", va="bottom", transform=place)
    _label(axes, "rank", f"{ranking.split} {ranking.metric}")
    axes.set_xticks(range(1, len(shown) + 1))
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
