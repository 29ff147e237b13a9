"""Runs commands and prints what they cost."""

import argparse
import contextlib
import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, TypeVar

import psutil
from scipy.special import stdtrit

from benchmarks import page

COMMAND = [sys.executable, "-m", "orchestrator"]
RELEASE = "d43aa4d"
"""The commit of the first release."""
T = TypeVar("T")
_PARSER = argparse.ArgumentParser()
_PARSER.add_argument("parts", nargs="*", help="by default all")
_PARSER.add_argument("--quick", action="store_true", help="small sizes; no page is written")
_PARSER.add_argument("--text", action="store_true", help="rewrite the methods, and measure nothing")
_PARSER.add_argument("--ptm", type=lambda path: Path(path).resolve(), help="the 45 nm PTM card")
_PARSER.add_argument(
    "--analoggym", type=lambda path: Path(path).resolve(), help="a folder of AnalogGym's circuits"
)
_PARSER.add_argument("--cities", type=lambda path: Path(path).resolve(), help="RESCO's cities")
_PARSER.add_argument(
    "--runs", type=lambda path: Path(path).resolve(), help="keeps the cities' runs"
)
_PARSER.add_argument("--peers", help="a Python that has sbx-rl and rltools[mkl]")
_ARGUMENTS, _ = _PARSER.parse_known_args()
QUICK: bool = _ARGUMENTS.quick
PTM: Path | None = _ARGUMENTS.ptm
ANALOGGYM: Path | None = _ARGUMENTS.analoggym
CITIES: Path | None = _ARGUMENTS.cities
RUNS: Path | None = _ARGUMENTS.runs
PEERS: str | None = _ARGUMENTS.peers
SEEDS = (0,) if QUICK else (0, 1, 2)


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


@contextlib.contextmanager
def first_release() -> Iterator[dict[str, str]]:
    """The variables under which `orchestrator` runs that commit, on today's packages."""
    packed = subprocess.check_output(["git", "archive", RELEASE], cwd=Path(__file__).parents[1])
    with scratch() as folder, tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        archive.extractall(folder, filter="data")
        yield {"PYTHONPATH": f"{folder}{os.pathsep}{folder}/plugins", "PYTHONSAFEPATH": "1"}


def results(output_dir: Path, pattern: str = "*") -> list[dict[str, Any]]:
    paths = sorted(output_dir.glob(f"runs/{pattern}/result.json"))
    return [json.loads(path.read_text()) for path in paths]


def seeds_side_by_side(
    output_dir: Path, *words: object, seeds: Sequence[int] = SEEDS
) -> list[Path]:
    """A run for each seed, in their order. They share the machine's cores."""
    orchestrator("-m", *words, f"seed={','.join(map(str, seeds))}", f"output_dir={output_dir}")
    return sorted(output_dir.glob("runs/*"))


def random_return(*words: str) -> str:
    """Of uniformly random actions on the env's test cases, with its interval over cases."""
    from orchestrator import rollout

    played = rollout(episodes=sized(100, 2), settings=words, policy="random", split="test")
    return interval((each.raw_rewards.sum() for each in played), ".0f")


def listed(values: Iterable[float], form: str = ".1f") -> str:
    return ", ".join(format(value, form) for value in values)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Markdown, a row at a time as it is measured."""
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def interval(values: Iterable[float], form: str = ".1f") -> str:
    """The mean, with Student's 95 % interval where there are several values."""
    numbers = list(values)
    mean, (low, high) = format(fmean(numbers), form), ends(numbers)
    return f"{mean} ({low:{form}} to {high:{form}})" if len(numbers) > 1 else mean


def spread(values: Iterable[float], form: str = ".1f") -> tuple[str, str]:
    """Two cells: each value, and their mean with its interval."""
    numbers = list(values)
    return listed(numbers, form), interval(numbers, form)


def ends(values: Sequence[float]) -> tuple[float, float]:
    count = len(values)
    half = stdtrit(count - 1, 0.975) * stdev(values) / count**0.5 if count > 1 else 0
    return fmean(values) - half, fmean(values) + half


def sized(full: T, quick: T) -> T:
    return quick if QUICK else full


def run_parts(*parts: Callable[[], None]) -> None:
    """Run those that the command line names, or all, and put what they print in their page."""
    known = {part.__name__: part for part in parts}
    for name in _ARGUMENTS.parts:
        if name not in known:
            sys.exit(f"There is no part '{name}'. Choose from: {', '.join(known)}.")
    for name in _ARGUMENTS.parts or known:
        figures = None
        if not _ARGUMENTS.text:
            print(f"\n{Path(sys.argv[0]).stem} {name}", flush=True)
            with contextlib.redirect_stdout(_Tee()) as printed:
                known[name]()
            figures = printed.getvalue()
        if not QUICK:
            page.rewrite(Path(sys.argv[0]).stem, known[name], figures)


class _Tee(io.StringIO):
    def write(self, text: str) -> int:
        print(text, end="", file=sys.__stdout__, flush=True)
        return super().write(text)
