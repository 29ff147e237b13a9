"""`metrics.jsonl`: every logged point, appended as it happens. MLflow is fed from it."""

import contextlib
import json
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TypedDict

from orchestrator.support.files import check_format, sync

FORMAT = 1
FILE = "metrics.jsonl"
SYSTEM_FILE = "system.jsonl"
"""The journal of the machine's load, in the same form. Its step counts the samples."""


class Point(TypedDict):
    step: int
    seconds: float
    """Training time, summed over all of a run's starts."""
    time: float
    metrics: dict[str, float]


def read_points(
    folder: Path, offset: int = 0, having: str = "", name: str = FILE
) -> tuple[list[Point], int]:
    """The points after a byte offset whose line contains `having`, and the offset to go on from."""
    path = folder / name
    if not path.exists():
        return [], 0
    with path.open("rb") as file:
        file.seek(offset)
        content = file.read()
    whole = content[: content.rfind(b"\n") + 1]
    points, wanted = [], having.encode()
    for line in whole.splitlines():
        if line.startswith(b'{"format"'):
            with contextlib.suppress(ValueError):
                check_format(json.loads(line), FORMAT, path)
        elif wanted in line:
            with contextlib.suppress(ValueError):  # a line that a crash or a full disk cut
                points.append(json.loads(line))
    return points, offset + len(whole)


def series(points: list[Point], key: str) -> list[tuple[int, float]]:
    return [(point["step"], point["metrics"][key]) for point in points if key in point["metrics"]]


class Journal:
    """Appends points, but skips steps that a metric already has, so a resume logs nothing twice."""

    def __init__(self, folder: Path, name: str = FILE) -> None:
        self._path = folder / name
        points, whole = read_points(folder, name=name)
        self._last = {key: point["step"] for point in points for key in point["metrics"]}
        if not self._path.exists():
            self._append(json.dumps({"format": FORMAT}))
        elif self._path.stat().st_size > whole:
            self._append("")

    def log(self, step: int, seconds: float, metrics: Mapping[str, float]) -> dict[str, float]:
        """Returns the metrics that were new."""
        new = {key: float(x) for key, x in metrics.items() if step > self._last.get(key, -1)}
        if new:
            point = Point(step=step, seconds=round(seconds, 3), time=time.time(), metrics=new)
            self._append(json.dumps(point))
            self._last |= dict.fromkeys(new, step)
        return new

    @property
    def last_step(self) -> int:
        return max(self._last.values(), default=-1)

    def sync(self) -> None:
        sync(self._path)

    def _append(self, line: str) -> None:
        with self._path.open("a") as file:
            file.write(line + "\n")
