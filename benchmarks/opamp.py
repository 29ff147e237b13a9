"""The default op-amp run, from an empty cache: python -m benchmarks.opamp [--ptm PATH]"""

import argparse
import csv
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from benchmarks.measure import SEEDS, listed, orchestrator, results, scratch, table

MAIN = ("env=opamp", "algo=ppo")


def default_run() -> Iterator[tuple[str, str]]:
    with scratch() as folder:
        costs = []
        for seed in SEEDS:
            caches = dict.fromkeys(
                ("ORCHESTRATOR_CACHE", "NUMBA_CACHE_DIR"), f"{folder}/cache{seed}"
            )
            words = f"seed={seed}", f"name=s{seed}", f"output_dir={folder}"
            costs.append(orchestrator(*MAIN, *words, **caches))
        runs = results(folder)
    yield "whole command, s", listed((cost.seconds for cost in costs), ".0f")
    yield "peak memory, GB", listed((cost.peak_bytes / 1e9 for cost in costs), ".2f")
    for name in ("autockt", "frontier"):
        yield f"`{name}`, strict, %", listed(100 * run["test"][name]["success"] for run in runs)
        yield (
            f"`{name}`, simulations a case",
            listed((run["test"][name]["simulations"] for run in runs), ".2f"),
        )
        fixed = runs[0]["baselines"][name]["best_fixed_design"]
        yield f"`{name}`, best fixed design, strict, %", listed([100 * fixed["success"]])


def without_hints() -> Iterator[tuple[str, str]]:
    with scratch() as folder:
        orchestrator("-m", *MAIN, "env.hints=false", "seed=0,1", f"output_dir={folder}")
        runs = results(folder)
    for name in ("autockt", "frontier"):
        yield f"`{name}`, strict, %", listed(100 * run["test"][name]["success"] for run in runs)


def on_ngspice(card: Path) -> Iterator[tuple[str, str]]:
    with scratch() as folder:
        seeds = ",".join(map(str, SEEDS))
        orchestrator("-m", *MAIN, f"env.models={card}", f"seed={seeds}", f"output_dir={folder}")
        scored = []
        for run in sorted(folder.glob("runs/*")):
            orchestrator("evaluate", f"run={run}", "simulator=ngspice", f"out={folder}/cases.csv")
            with (folder / "cases.csv").open() as file:
                scored.append(list(csv.DictReader(file)))
        baselines = results(folder)[0]["baselines"]
    for name in ("autockt", "frontier"):
        for label, metric, scale in (
            ("AutoCkt's rule, %", "success_tolerant", 100),
            ("strict, %", "success", 100),
            ("simulations a case", "simulations", 1),
        ):
            means = (fmean(float(r[metric]) for r in rows if r["set"] == name) for rows in scored)
            yield f"`{name}`, {label}", listed(scale * mean for mean in means)
        fixed = baselines[name]["best_fixed_design"]["success_tolerant"]
        yield f"`{name}`, best fixed design (tables), AutoCkt's rule, %", listed([100 * fixed])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ptm", type=Path, help="the PTM 45 nm model card")
    card = parser.parse_args().ptm
    table(["generic card", "seeds 0, 1, 2"], default_run())
    table(["`env.hints=false`", "seeds 0, 1"], without_hints())
    table(
        ["PTM card, on ngspice", "seeds 0, 1, 2"],
        on_ngspice(card) if card else [("all", "skipped")],
    )
