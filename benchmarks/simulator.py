"""The table simulator against ngspice, and how far the `frontier` search has converged.

python -m benchmarks.simulator [--quick] [--ptm PATH]
"""

import argparse
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from orchestrator import UserError
from orchestrator_circuits.circuit import LIBRARY, Circuit, load_circuit
from orchestrator_circuits.search import FRONTIER_BUDGET, find_frontier
from orchestrator_circuits.simulator import NgspiceSimulator, TableSimulator
from orchestrator_circuits.spec_sets import Frontier, frontier, split_targets

SEEDS = (0, 1, 2)
REPEATS = 20


def against_ngspice(circuit: Circuit, count: int) -> dict[str, str]:
    """Each figure for three seeds. ngspice's time is taken inside its worker, without the pipe."""
    grid, table = circuit.grid, TableSimulator().open_bench(circuit)
    figures: dict[str, list[str]] = {}
    for seed in SEEDS:
        values = grid.values(grid.random(np.random.default_rng(seed), count))
        with closing(NgspiceSimulator().open_bench(circuit)) as ngspice:
            truth = ngspice.simulate(values)
        began = time.perf_counter()
        for _ in range(REPEATS):
            results = table.simulate(values)
        seconds = (time.perf_counter() - began) / REPEATS

        row = {
            "table, µs a design": f"{seconds / count * 1e6:.1f}",
            "ngspice in process, µs a design": f"{ngspice.seconds_in_ngspice / count * 1e6:.0f}",
            "speed ratio": f"{ngspice.seconds_in_ngspice / seconds:.0f}",
        }
        for name, ours, theirs in zip(circuit.specs, results.specs.T, truth.specs.T, strict=True):
            unit, scale = ("degrees", 1) if name == "phm" else ("%", 100 / theirs)
            error = np.nanpercentile(np.abs((ours - theirs) * scale), 99)
            row[f"{name}, 99th-percentile error of {count:,}, {unit}"] = f"{error:.4f}"
        row["designs that only one simulator fails"] = f"{(results.failed != truth.failed).sum()}"
        for label, figure in row.items():
            figures.setdefault(label, []).append(figure)
    return {label: " / ".join(each) for label, each in figures.items()}


def failures(circuit: Circuit, count: int) -> dict[str, str]:
    values = circuit.grid.values(circuit.grid.random(np.random.default_rng(0), count))
    results = TableSimulator().open_bench(circuit).simulate(values)
    lost = np.isnan(results.voltages).any(axis=1)
    return {
        f"no operating point, of {count:,}": f"{lost.sum():,}",
        f"no unity-gain crossing, of {count:,}": f"{(results.failed & ~lost).sum():,}",
    }


def convergence(circuit: Circuit, factor: int) -> dict[str, str]:
    """How much less current a longer search with another seed finds for 1,000 training cases."""
    targets = split_targets(circuit, "frontier", "train", 1000)
    bench = TableSimulator().open_bench(circuit)
    longer = find_frontier(circuit, bench, "frontier", factor * FRONTIER_BUDGET, seed=1)
    currents = []
    for found in frontier(circuit, "frontier"), Frontier(circuit, "frontier", longer):
        witnesses = found.witnesses(targets)
        currents.append(np.where(witnesses < 0, np.inf, found.specs[witnesses, found.cost]))
    used, least = currents[0], np.minimum(*currents)
    falls = 100 * (1 - least / used)
    label = f"`frontier` at {factor} times the budget: fall of"
    return {
        f"{label} the median current, %": f"{100 * (1 - np.median(least) / np.median(used)):.2f}",
        f"{label} a case's current (median / 90th / 99th percentile), %": " / ".join(
            f"{fall:.2f}" for fall in np.percentile(falls, [50, 90, 99])
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="fewer designs, and no longer search")
    parser.add_argument("--no-search", action="store_true", help="leave out the longer search")
    parser.add_argument("--ptm", type=Path, help="also measure on this model card")
    arguments = parser.parse_args()
    cards = {"generic card": None} | ({arguments.ptm.name: arguments.ptm} if arguments.ptm else {})
    columns = {}
    for name, card in cards.items():
        circuit = load_circuit(LIBRARY / "opamp.yaml", card)
        columns[name] = against_ngspice(circuit, 100 if arguments.quick else 1000)
        columns[name] |= failures(circuit, 20_000 if arguments.quick else 200_000)
        if not (arguments.quick or arguments.no_search) and card is None:
            columns[name] |= convergence(circuit, 10)
    print(f"| figure | {' | '.join(columns)} |")
    print("|---" * (len(columns) + 1) + "|")
    for label in columns["generic card"]:
        print(f"| {label} | {' | '.join(column.get(label, '') for column in columns.values())} |")


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
