"""The default op-amp run: python -m benchmarks.opamp [PART ...] [--ptm PATH]"""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.measure import (
    PTM,
    SEEDS,
    interval,
    orchestrator,
    results,
    run_parts,
    scratch,
    seeds_side_by_side,
    sized,
    spread,
    table,
    verdict,
)

SMALL = ("train.steps=4096", "env.validation_cases=10", "env.test_cases=10")
MAIN = ("env=opamp", "algo=ppo", *sized((), SMALL))
SETS = ("autockt", "frontier")
Rows = list[dict[str, float]]


def on_ngspice(run: Path, set_name: str) -> Rows:
    """A row per test case."""
    out = run.parent.parent / "cases.csv"
    # Fewer copies leave fewer idle ones to be simulated while the last cases end.
    words = "simulator=ngspice", f"set={set_name}", "env.evaluation_envs=16", "env.rivals=[]"
    orchestrator("evaluate", f"run={run}", *words, f"out={out}")
    with out.open() as file:
        return [{key: float(text) for key, text in row.items()} for row in csv.DictReader(file)]


def means(by_seed: Sequence[Rows], metric: str, scale: float = 1) -> list[float]:
    return [scale * fmean(row[metric] for row in rows) for rows in by_seed]


def default_run() -> None:
    """The op-amp

    `env=opamp algo=ppo` with empty caches, so compiling is included. Memory is the peak sum over
    its processes. Success is strict, on 1,000 test cases a set. One fixed design nearly ties the
    agent on `autockt`, so `frontier` is the figure to go by. Training amplifies rounding, so on
    another machine a seed's score there may differ by a few points.
    """
    with scratch() as folder:
        costs = []
        for seed in SEEDS:
            cold = dict.fromkeys(("ORCHESTRATOR_CACHE", "NUMBA_CACHE_DIR"), f"{folder}/cache{seed}")
            words = f"seed={seed}", f"name=s{seed}", f"output_dir={folder}"
            costs.append(orchestrator(*MAIN, *words, **sized(cold, {})))
        runs = results(folder)
    seconds, memory = [cost.seconds for cost in costs], [cost.peak_bytes / 1e9 for cost in costs]
    table(
        ["", "by seed", "mean", "target"],
        [
            ("whole command, s", *spread(seconds, ".0f"), verdict("300", max(seconds) <= 300)),
            ("peak memory, GB", *spread(memory, ".2f"), verdict("2", max(memory) <= 2)),
        ],
    )
    show_scores(runs)


def show_scores(runs: Sequence[Mapping[str, Any]]) -> None:
    rows = []
    for name, least, most in (("autockt", 99, 5), ("frontier", 85, None)):
        success = [100 * run["test"][name]["success"] for run in runs]
        spent = [run["test"][name]["simulations"] for run in runs]
        fixed = 100 * runs[0]["baselines"][name]["best_fixed_design"]["success"]
        target = f"{least} %" + (f" at {most} simulations" if most else "")
        is_met = min(success) >= least and (most is None or max(spent) <= most)
        figures = *spread(success), interval(spent, ".2f"), f"{fixed:.1f}"
        rows.append([f"`{name}`", *figures, verdict(target, is_met)])
    header = "success by seed, %", "mean", "simulations a case", "best fixed design, %"
    table(["", *header, "target"], rows)


def without_hints() -> None:
    """The op-amp without hints

    The default run rests on the [designer's hints](circuits.md#hints). With `env.hints=false` PPO
    settles on one family of designs, and misses the targets that need the other. Seeds and cases
    are as above.
    """
    with scratch() as folder:
        seeds_side_by_side(folder, *MAIN, "env.hints=false")
        show_scores(results(folder))


def ptm_card() -> None:
    """The op-amp on AutoCkt's card

    The default run, trained on tables of the 45 nm Predictive Technology Model card (Arizona State
    University), which we do not ship, and scored by `evaluate simulator=ngspice` on 1,000 test
    cases a set. AutoCkt's paper (Settaluri et al., 2020) has 96.3 % on `autockt` by its own rule.
    """
    if PTM is None:
        print("\nSkipped: give the card with `--ptm FILE`.")
        return
    with scratch() as folder:
        runs = seeds_side_by_side(folder, *MAIN, f"env.models={PTM}")
        scored = {name: [on_ngspice(run, name) for run in runs] for name in SETS}
        baselines = results(folder)[0]["baselines"]
    rows = []
    for name, by_seed in scored.items():
        tolerant = means(by_seed, "success_tolerant", 100)
        fixed = 100 * baselines[name]["best_fixed_design"]["success_tolerant"]
        strict, spent = means(by_seed, "success", 100), means(by_seed, "simulations")
        figures = *spread(tolerant), interval(strict), interval(spent, ".2f"), f"{fixed:.1f}"
        target = verdict("99 % by AutoCkt's rule", min(tolerant) >= 99) if name == "autockt" else ""
        rows.append([f"`{name}`", *figures, target])
    header = ["", "AutoCkt's rule by seed, %", "mean", "strict, %", "simulations a case"]
    table([*header, "best fixed design on the tables, AutoCkt's rule, %", "target"], rows)


if __name__ == "__main__":
    run_parts(default_run, without_hints, ptm_card)
