"""The default op-amp run: python -m benchmarks.opamp [PART ...] [--ptm PATH]"""

import csv
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from benchmarks.measure import (
    PTM,
    SEEDS,
    listed,
    orchestrator,
    results,
    run_parts,
    scratch,
    sized,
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
    agent on `autockt`, so `frontier` is the figure to go by.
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
        ["", "by seed", "target"],
        [
            ("whole command, s", listed(seconds, ".0f"), verdict("300", max(seconds) <= 300)),
            ("peak memory, GB", listed(memory, ".2f"), verdict("2", max(memory) <= 2)),
        ],
    )
    rows = []
    for name, least, most in (("autockt", 99, 5), ("frontier", 85, None)):
        success = [100 * run["test"][name]["success"] for run in runs]
        spent = [run["test"][name]["simulations"] for run in runs]
        fixed = 100 * runs[0]["baselines"][name]["best_fixed_design"]["success"]
        target = f"{least} %" + (f" at {most} simulations" if most else "")
        is_met = min(success) >= least and (most is None or max(spent) <= most)
        figures = listed(success), listed(spent, ".2f"), listed([fixed])
        rows.append([f"`{name}`", *figures, verdict(target, is_met)])
    table(["", "success, %", "simulations a case", "best fixed design, %", "target"], rows)


def without_hints() -> None:
    """The op-amp without hints

    The default run rests on the [designer's hints](circuits.md#hints). With `env.hints=false` PPO
    settles on one family of designs, and misses the targets that need the other.
    """
    with scratch() as folder:
        for seed in SEEDS[:2]:
            words = f"seed={seed}", f"name=s{seed}", f"output_dir={folder}"
            orchestrator(*MAIN, "env.hints=false", *words)
        runs = results(folder)
    rows = []
    for name, least in (("autockt", 99), ("frontier", 85)):
        success = [100 * run["test"][name]["success"] for run in runs]
        rows.append([f"`{name}`", listed(success), verdict(f"{least} %", min(success) >= least)])
    table(["", "success, %", "target"], rows)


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
        for seed in SEEDS:
            words = f"seed={seed}", f"name=s{seed}", f"output_dir={folder}"
            orchestrator(*MAIN, f"env.models={PTM}", *words)
        runs = sorted(folder.glob("runs/s*"))
        scored = {name: [on_ngspice(run, name) for run in runs] for name in SETS}
        baselines = results(folder)[0]["baselines"]
    rows = []
    for name, by_seed in scored.items():
        tolerant = means(by_seed, "success_tolerant", 100)
        fixed = 100 * baselines[name]["best_fixed_design"]["success_tolerant"]
        figures = tolerant, means(by_seed, "success", 100), means(by_seed, "simulations"), [fixed]
        target = verdict("99 % by AutoCkt's rule", min(tolerant) >= 99) if name == "autockt" else ""
        rows.append([f"`{name}`", *map(listed, figures), target])
    header = ["", "AutoCkt's rule, %", "strict, %", "simulations a case"]
    table([*header, "best fixed design on the tables, AutoCkt's rule, %", "target"], rows)


if __name__ == "__main__":
    run_parts(default_run, without_hints, ptm_card)
