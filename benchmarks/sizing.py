"""The thorough preset and its rivals: python -m benchmarks.sizing"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.measure import (
    QUICK,
    SEEDS,
    interval,
    listed,
    orchestrator,
    run_parts,
    scratch,
    sized,
    spread,
    table,
)
from benchmarks.opamp import SMALL, Rows, means
from orchestrator import Case
from orchestrator.evaluation.reports import score_set
from orchestrator.evaluation.scoring import evaluate_baselines
from orchestrator.runs.folder import find_run
from orchestrator.runs.journal import read_points, series
from orchestrator.runs.loading import load_config, load_policies
from orchestrator_circuits.baselines.searches import Trial, pursue
from orchestrator_circuits.circuit.circuit import Designs, Floats
from orchestrator_circuits.envs.family_moves import ATTEMPT
from orchestrator_circuits.envs.plots import plot_budget
from orchestrator_circuits.envs.task import CircuitTask
from orchestrator_circuits.specs.margins import metrics
from orchestrator_circuits.specs.targets import case_targets

SET = "frontier"
THOROUGH = ("env=opamp", "algo=ppo", "preset=opamp_thorough", "backend=numba", "train.test=false")
QUICKER = sized((), SMALL)
SEARCH_CASES, SEARCH_BUDGET = sized((50, 20_000), (2, 200))
SEARCHES = ("cma_es", "genetic_algorithm", "random_search")
SURVEYED = "cma_es_in_the_families"
PICTURE = Path(__file__).parents[1] / "docs" / "images" / "sizing_budget.png"


@dataclass(frozen=True)
class Trained:
    folder: Path
    seconds: float
    simulations: float
    """Of the survey, training and validation."""
    rows: Mapping[str, Rows]
    """On ngspice, for the policy and the baselines that do not search."""


@contextmanager
def trained() -> Iterator[list[Trained]]:
    with scratch() as output_dir:
        runs = []
        for seed in SEEDS:
            names = f"seed={seed}", f"name=s{seed}", f"output_dir={output_dir}"
            cost = orchestrator(*THOROUGH, *QUICKER, *names)
            run = find_run(f"s{seed}", output_dir)
            config = load_config(run, ["simulator=ngspice"])
            task = config.env
            cases = task.cases("test", task.test_cases)[SET]
            score = score_set(config, load_policies(run.folder), SET, cases, SET)
            rows = {key: x.rows for key, x in {"policy": score.policy, **score.baselines}.items()}
            points, _ = read_points(run.folder)
            validation = task.validation_cases * sum(
                mean
                for name in task.sets
                for _, mean in series(points, f"validation/{name}/simulations")
            )
            spent = task.survey_budget + run.result()["steps"] + validation
            runs.append(Trained(run.folder, cost.seconds, spent, rows))
        yield runs


def show_success(runs: Sequence[Trained]) -> None:
    lines = []
    for name in runs[0].rows:
        by_seed = [run.rows[name] for run in runs]
        success, spent = means(by_seed, "success", 100), means(by_seed, "simulations")
        figures = *spread(success), listed(spent, ".2f")
        lines.append([name.replace("_", " "), *figures])
    table(["", "success by seed, %", "mean", "simulations a case"], lines)
    seconds = [run.seconds for run in runs]
    print(
        f"\nTraining takes {listed(seconds, '.0f')} s "
        f"and {fmean(run.simulations for run in runs) / 1e6:.2f} million simulations."
    )


def cost_of_matching(search: Rows, policy: Rows) -> tuple[float, bool]:
    """A search's simulations a case, at the least budget at which it meets as many cases.

    If no budget that it was given is enough, that is a lower bound, and the flag is false.
    """
    needed = round(sum(row["success"] for row in policy))
    finishes = [0, *sorted(row["simulations"] for row in search if row["success"])]
    budget = finishes[needed] if needed < len(finishes) else math.inf
    return fmean(min(row["simulations"], budget) for row in search), budget < math.inf


def bounded(figures: Sequence[tuple[float, bool]], bound: str) -> str:
    return ", ".join(f"{'' if is_exact else bound} {x:.0f}".strip() for x, is_exact in figures)


def search_in_the_families(task: CircuitTask, cases: Sequence[Case], seed: int) -> Rows:
    """CMA-ES over the policy's own leaps, in the next family at each restart."""
    circuit = task.circuit
    with closing(task.make_env(1)) as env:
        moves = env.formulation

    class Surveyed(Trial):
        attempts = 0

        def begin_attempt(self) -> None:
            super().begin_attempt()
            self.attempts += self.simulations > 0

        def designs(self, points: Floats) -> Designs:
            starts = np.tile(circuit.grid.start, (len(points), 1))
            counts = np.full(len(points), self.attempts * ATTEMPT)
            return moves.move(starts, np.tile(targets, (len(points), 1)), counts, 2 * points - 1)

    rows, rng = [], np.random.default_rng(seed)
    with closing(task.checked_simulator().open_bench(circuit)) as bench:
        for targets in case_targets(circuit, cases):
            pursue("cma_es", trial := Surveyed(circuit, bench, targets, SEARCH_BUDGET), rng)
            rows.append(metrics(circuit, trial.least, trial.simulations))
    return rows


def show_searches(runs: Sequence[Trained]) -> None:
    by_seed: dict[str, list[Rows]] = defaultdict(list)
    for seed, run in zip(SEEDS, runs, strict=True):
        own = slice(seed * SEARCH_CASES, (seed + 1) * SEARCH_CASES)
        words = f"env.rivals=[{','.join(SEARCHES)}]", f"env.rival_budget={SEARCH_BUDGET}"
        task = load_config(
            find_run(str(run.folder), Path()), [*words, f"env.rival_seed={seed}"]
        ).env
        cases = task.cases("test", own.stop)[SET][own]
        searched = evaluate_baselines(task, SET, cases)
        for name, rows in run.rows.items():
            by_seed[name].append(rows[own])
        for name in SEARCHES:
            by_seed[name].append(searched[name].rows)
        by_seed[SURVEYED].append(search_in_the_families(task, cases, seed))

    policy = by_seed["policy"]
    spent = means(policy, "simulations")
    lines = [["policy", listed(means(policy, "success", 100), ".0f"), listed(spent, ".2f")]]
    costs = {}
    for name in (*SEARCHES, SURVEYED):
        costs[name] = [cost_of_matching(*pair) for pair in zip(by_seed[name], policy, strict=True)]
        success = listed(means(by_seed[name], "success", 100), ".0f")
        lines.append([name.replace("_", " "), success, bounded(costs[name], "over")])
    table(["", "success by seed, %", "simulations a case at the policy's success"], lines)

    lines = []
    best = list(map(min, costs["cma_es"], costs["genetic_algorithm"]))
    rivals = {"the better of CMA-ES and the GA": best, "CMA-ES in the families": costs[SURVEYED]}
    for name, matched in rivals.items():
        ratios, paybacks = [], []
        for run, ours, (theirs, is_exact) in zip(runs, spent, matched, strict=True):
            ratios.append((theirs / ours, is_exact))
            saved = theirs - ours
            paybacks.append((run.simulations / saved if saved > 0 else math.inf, is_exact))
        mean = interval([ratio for ratio, _ in ratios], ".0f")
        lines.append([name, bounded(ratios, "over"), mean, bounded(paybacks, "under")])
    header = ["the policy against", "times fewer simulations", "mean", "cases to pay training back"]
    table(header, lines)
    if not QUICK:
        pooled = {name: [row for rows in each for row in rows] for name, each in by_seed.items()}
        plot_budget(pooled, f"{len(pooled['policy'])} {SET} targets of the op-amp", PICTURE)
        print(f"\n![Success against the simulation budget](../images/{PICTURE.name})")


def thorough() -> None:
    """The thorough preset and its rivals

    `preset=opamp_thorough backend=numba` on the generic card. The policy alone is scored on
    ngspice, strictly, on 1,000 `frontier` test cases, and so are the
    [baselines](../circuits.md#baselines) of the first table. Nearest neighbour has only the best
    design of each of the last training episodes. With four specs on one circuit those lie so dense
    that **looking one up beats the policy**, though it takes the training to gather them. The three
    seeds share one survey, so only the first one's time includes it.

    The searches are too slow for ngspice. Each seed gives them another 50 of those cases, and up to
    20,000 simulations a case on the tables, whose word is taken for their success. A search is
    charged its mean at the least budget at which it meets as many of the 50 as the policy does;
    "over" means that 20,000 were not enough. They start from nothing, while the policy has its
    survey, so one more row gives CMA-ES the same families. The cost of training counts the survey
    and validation, but not the 2 million simulations that define the set.
    """
    with trained() as runs:
        show_success(runs)
        show_searches(runs)


if __name__ == "__main__":
    run_parts(thorough)
