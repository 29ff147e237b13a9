"""`plots/learning_curve.png`."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from orchestrator.runs.journal import read_points, series


def draw_learning_curve(run_folder: Path, objective: str) -> None:
    points, _ = read_points(run_folder)
    keys = dict.fromkeys(key for point in points for key in point["metrics"])
    figure = Figure(figsize=(9, 3.4))
    # Fixed margins, since a layout that measures its text would draw the figure twice.
    figure.subplots_adjust(left=0.095, right=0.98, bottom=0.14, top=0.91, wspace=0.25)
    training, validation = figure.subplots(1, 2, sharex=True)
    if curve := series(points, "train/return"):
        training.plot(*zip(*curve, strict=True), marker="." if len(curve) < 20 else None)
    sets = [k for k in keys if k.startswith("validation/") and k.split("/", 2)[2:] == [objective]]
    for key in sets:
        validation.plot(*zip(*series(points, key), strict=True), "o-", label=key.split("/")[1])
    if len(sets) > 1:
        validation.legend()
    for axes, title, label in (
        (training, "Training", "return"),
        (validation, "Validation", objective),
    ):
        axes.set_title(title)
        axes.set_xlabel("environment steps")
        axes.set_ylabel(label, parse_math=False)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(alpha=0.3)
    (run_folder / "plots").mkdir(exist_ok=True)
    figure.savefig(run_folder / "plots" / "learning_curve.png", dpi=110)
