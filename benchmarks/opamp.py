"""The default op-amp run: python -m benchmarks.opamp [PART ...] [--ptm PATH]"""

import csv
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from benchmarks.measure import (
    PTM,
    SEEDS,
    Cost,
    first_release,
    interval,
    listed,
    orchestrator,
    results,
    run_parts,
    scratch,
    seeds_side_by_side,
    sized,
    spread,
    table,
)
from orchestrator.toolkit.envs import evaluate
from orchestrator.toolkit.verbs import find_run, load_config

SMALL = ("train.steps=4096", "env.validation_cases=10", "env.test_cases=10")
SMALL += ("env.survey_budget=5000",)
MAIN = ("env=opamp", "algo=ppo", *sized((), SMALL))
SETS = ("autockt", "frontier")
Rows = list[dict[str, float]]


def on_ngspice(run: Path, set_name: str) -> Rows:
    """A row per test case."""
    out = run.parent.parent / "cases.csv"
    words = "simulator=ngspice", f"set={set_name}", "env.rivals=[]"
    orchestrator("evaluate", f"run={run}", *words, f"out={out}")
    with out.open() as file:
        return [{key: float(text) for key, text in row.items()} for row in csv.DictReader(file)]


def means(by_seed: Sequence[Rows], metric: str, scale: float = 1) -> list[float]:
    return [scale * fmean(row[metric] for row in rows) for rows in by_seed]


def default_run() -> None:
    """The op-amp

    The whole command `env=opamp algo=ppo`, beside the first release, whose policy rests on a
    designer's hints. The rows take turns. Seed 0 begins with empty caches, so it includes compiling
    and the survey, and the later seeds reuse those. Memory is the peak sum over the processes.
    Success is strict, on 1,000 `frontier` test cases. Training amplifies rounding, so on another
    machine a seed's score may differ by a few cases.

    The last two rows have no policy. One plays the centres of the four likeliest families, which is
    what the survey achieves alone. On the weak set `autockt` the fixed design nearly ties the rest.
    """
    with scratch() as folder, first_release() as release:
        plans = {
            "first release": ([], release),
            "`backend=sb3`": ([], {}),
            "`backend=numba`": (["backend=numba"], {}),
        }
        costs: dict[str, list[Cost]] = {name: [] for name in plans}
        for seed, (index, name) in itertools.product(SEEDS, enumerate(plans)):
            (words, variables), own = plans[name], folder / str(index)
            caches = dict.fromkeys(("ORCHESTRATOR_CACHE", "NUMBA_CACHE_DIR"), f"{own}/cache")
            names = f"seed={seed}", f"name=s{seed}", f"output_dir={own}"
            costs[name].append(orchestrator(*MAIN, *words, *names, **variables, **caches))
        runs = {name: results(folder / str(index)) for index, name in enumerate(plans)}
        task = load_config(find_run("s0", own), []).env
        centres = {
            name: evaluate(task, lambda seen: np.zeros((len(seen), 7)), cases).means
            for name, cases in task.cases("test", task.test_cases).items()
        }
    rows = []
    for name, own_costs in costs.items():
        seconds = [cost.seconds for cost in own_costs]
        shares = [x / y.seconds for x, y in zip(seconds, costs["first release"], strict=True)]
        memory = f"{max(cost.peak_bytes for cost in own_costs) / 1e9:.1f}"
        scores = [run["test"] for run in runs[name]]
        rows.append([name, *_scores(scores), listed(seconds, ".0f"), listed(shares, ".2f"), memory])
    fixed = {name: each["best_fixed_design"] for name, each in runs[name][0]["baselines"].items()}
    for name, score in (("the families' centres", centres), ("best fixed design", fixed)):
        success, _, weak = _scores([score])
        rows.append([name, success, "", weak, "", "", ""])
    header = "success by seed, %", "simulations a case", "`autockt`, %"
    table(["", *header, "seconds", "share of the release's", "GB"], rows)


def _scores(by_seed: Sequence[Mapping[str, Any]]) -> list[str]:
    return [
        listed(100 * each["frontier"]["success"] for each in by_seed),
        listed((each["frontier"]["simulations"] for each in by_seed), ".2f"),
        f"{100 * fmean(each['autockt']['success'] for each in by_seed):.1f}",
    ]


def ptm_card() -> None:
    """The op-amp on AutoCkt's card

    The default run with `backend=numba`, trained on tables of the 45 nm Predictive Technology Model
    card (Arizona State University), and scored by `evaluate simulator=ngspice` on 1,000 test cases
    a set. AutoCkt's paper (Settaluri et al., 2020) has 96.3 % on `autockt` by its own rule.
    """
    if PTM is None:
        print("\nSkipped: give the card with `--ptm FILE`.")
        return
    with scratch() as folder:
        runs = seeds_side_by_side(folder, *MAIN, "backend=numba", f"env.models={PTM}")
        scored = {name: [on_ngspice(run, name) for run in runs] for name in SETS}
        baselines = results(folder)[0]["baselines"]
    rows = []
    for name, by_seed in scored.items():
        tolerant = means(by_seed, "success_tolerant", 100)
        fixed = 100 * baselines[name]["best_fixed_design"]["success_tolerant"]
        strict, spent = means(by_seed, "success", 100), means(by_seed, "simulations")
        figures = *spread(tolerant), interval(strict), interval(spent, ".2f"), f"{fixed:.1f}"
        rows.append([f"`{name}`", *figures])
    header = ["", "AutoCkt's rule by seed, %", "mean", "strict, %", "simulations a case"]
    table([*header, "best fixed design on the tables, AutoCkt's rule, %"], rows)


if __name__ == "__main__":
    run_parts(default_run, ptm_card)
