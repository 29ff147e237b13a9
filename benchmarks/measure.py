"""Runs commands and prints what they cost."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

COMMAND = [sys.executable, "-m", "orchestrator"]
SEEDS = (0, 1, 2)


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int
    """The largest sum of resident memory over the command's processes."""
    output: str


def orchestrator(*words: object, **environment: str) -> Cost:
    with tempfile.TemporaryFile("w+") as output:
        began, peak = time.perf_counter(), 0
        process = psutil.Popen(
            [*COMMAND, *map(str, words)], stdout=output, stderr=output, env=os.environ | environment
        )
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            with contextlib.suppress(psutil.TimeoutExpired):
                process.wait(0.5)
        seconds = time.perf_counter() - began
        output.seek(0)
        said = output.read()
    if process.wait():
        raise subprocess.SubprocessError(f"{words} failed:\n{said}")
    return Cost(seconds, peak, said)


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="benchmark-") as folder:
        yield Path(folder)


def results(output_dir: Path, pattern: str = "*") -> list[dict[str, Any]]:
    paths = sorted(output_dir.glob(f"runs/{pattern}/result.json"))
    return [json.loads(path.read_text()) for path in paths]


def listed(values: Iterable[float], form: str = ".1f") -> str:
    return ", ".join(format(value, form) for value in values)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Markdown, a row at a time as it is measured."""
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def run_parts(*parts: Callable[[], None]) -> None:
    """Those that the command line names, or all."""
    known = {part.__name__: part for part in parts}
    for name in sys.argv[1:] or known:
        if name not in known:
            sys.exit(f"There is no part '{name}'. Choose from: {', '.join(known)}.")
        known[name]()
