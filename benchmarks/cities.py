"""The lights of RESCO's six cities: python -m benchmarks.cities --cities FOLDER [PART...]

The folder holds NAME/NAME.sumocfg for each city. They are not part of this project: the PyPI
package sumo-rl has them in `nets/RESCO`. With `--runs FOLDER` the runs are kept, and a later
command measures only those that the folder lacks.
"""

import functools
import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.measure import (
    CITIES,
    QUICK,
    RUNS,
    listed,
    orchestrator,
    results,
    run_parts,
    sized,
    table,
)
from orchestrator.config.compose import compose_config
from orchestrator.evaluation.scoring import evaluate
from orchestrator.runs.loading import load_policies
from orchestrator_traffic.lights.network.controllers import Rule

ROOT = Path(__file__).parents[1]
SEED_COUNTS = {"cologne1": 3, "ingolstadt1": 3, "cologne3": 2, "cologne8": 2}
SEED_COUNTS |= {"ingolstadt7": 2, "ingolstadt21": 1}
NAMES = sized(list(SEED_COUNTS), ["cologne1"])
SMALL = ["env.seconds=60", "train.steps=8", "algo.rollout_steps=8", "simulator.processes=1"]
SMALL += ["env.test_cases=1", "env.validation_cases=1", "env.tuning_cases=1", "env.pictures=false"]
BARE = "env.pictures=false", "env.report_cases=0"
GRIDLOCK = 1.5
"""A case with this many times the median delay counts as a gridlock."""
_SCRATCH = TemporaryDirectory(prefix="benchmark-")


def scenario(city: str) -> list[str]:
    config = (
        CITIES / city / f"{city}.sumocfg"
        if CITIES
        else ROOT / "examples/high_street/street.sumocfg"
    )
    return ["env=sumo_network", f"env.config={config}", *sized([], SMALL)]


def train(label: str, city: str, *words: str, seed: int = 0) -> dict[str, Any]:
    """The run's result, with its `folder` and the whole command's `minutes`."""
    folder = (RUNS or Path(_SCRATCH.name)) / f"{label}-{city}-{seed}"
    if not (timing := folder / "minutes.json").exists():
        # The first seed's command gets an empty cache, so that it plays every baseline itself.
        cache = str(folder.with_name(f"cache-{label}-{city}"))
        settings = *scenario(city), *words, f"seed={seed}", f"output_dir={folder}"
        cost = orchestrator(*settings, ORCHESTRATOR_CACHE=cache)
        timing.write_text(json.dumps(cost.seconds / 60))
    own = {"folder": max(folder.glob("runs/*")), "minutes": json.loads(timing.read_text())}
    return results(folder)[-1] | own


def resco_runs(city: str) -> list[dict[str, Any]]:
    """The baselines do not depend on the training seed, so only the first has them."""
    words = "preset=resco", "env.compare_with=[]", *BARE
    others = range(1, sized(SEED_COUNTS[city], 1))
    first = train("resco", city, "preset=resco")
    return [first, *(train("resco", city, *words, seed=seed) for seed in others)]


def cases_of(run: dict[str, Any]) -> Any:
    path = run["folder"] / "evaluations/test_default.csv"
    return np.atleast_1d(np.genfromtxt(path, delimiter=",", names=True))


def delay(run: dict[str, Any], who: str = "", set_name: str = "default") -> float:
    return float((run["baselines"][set_name][who] if who else run["test"][set_name])["delay"])


def gridlocks(delays: Any) -> int:
    return int((delays > GRIDLOCK * np.median(delays)).sum())


def with_gridlocks(run: dict[str, Any], who: str) -> str:
    delays = cases_of(run)[f"{who}_delay"]
    return f"{delay(run, who):.1f}" + f" (median {np.median(delays):.1f})" * bool(gridlocks(delays))


def paired(run: dict[str, Any], who: str) -> str:
    mean, *ends = run["differences"]["default"][who].values()
    return f"{mean:+.1f}" + (f" ({ends[0]:+.1f} to {ends[1]:+.1f})" if ends else "")


@functools.cache
def resco_task(city: str) -> Any:
    return compose_config([*scenario(city), "preset=resco"]).env


def resco() -> None:
    """Cities: RESCO's rules

    `env=sumo_network preset=resco env.config=CITY.sumocfg` with no other setting, on two cores.
    Figures are seconds of delay on 8 unseen seeds of SUMO, with the benchmark's demand. The
    settings were chosen on cologne1, cologne8, ingolstadt1 and ingolstadt21. The policy starts as
    the untuned rule, so the step from that column to `learned` is what was learned. That start is
    among the checkpoints that validation chooses from. The paired difference is the first training
    seed's, with its 95 % interval over cases. Minutes are the first seed's whole command with an
    empty cache: compiling, tuning the baselines, tables and pictures. A gridlock is a case with 1.5
    times the median delay, and gridlocks and collisions are counted over all test cases of all
    seeds of the policy. A baseline that has one also shows its median.

    A seed repeats exactly on one machine, with or without baselines and pictures. Between two kinds
    of processor, a seed's delay on the larger Ingolstadt cuts has differed by tenths of a second.

    Two settings were chosen on validation cases after a city's test score had been seen, so those
    scores are not quite blind: the guards against close junctions that lock each other, after
    ingolstadt21, and the size and start of validation, after cologne3.

    The best learners that Ault and Sharon (2021) published have 26.1, 20.9, 24.0, 21.6, 31.2 and
    59.6 s, in the order of the rows. Those are not like for like: they are the best training
    episode on SUMO 1.9, from lane counts, by a milder measure of delay.
    """
    rivals = "own_program", "max_pressure", "greedy"

    def rows() -> Iterator[Sequence[object]]:
        for city in NAMES:
            first, *_ = runs = resco_runs(city)
            task, cases = resco_task(city), [cases_of(run) for run in runs]
            untuned = task.play(Rule(), task.cases("test", task.test_cases)["default"])
            learned = [delay(run) for run in runs]
            jams = sum(gridlocks(x["delay"]) for x in cases)
            collisions = sum(x["collisions"].sum() + x["failed"].sum() for x in cases)
            yield [
                *(city, *(with_gridlocks(first, name) for name in rivals)),
                f"{fmean(x.metrics['delay'] for x in untuned):.1f}",
                *(f"{delay(first, 'rule'):.1f}", listed(learned), paired(first, "rule")),
                *(jams, f"{collisions:.0f}", f"{first['minutes']:.1f}"),
            ]

    header = ["city", "own program", "max pressure", "greedy", "rule", "tuned rule"]
    header += ["learned, by seed", "learned less tuned rule", "gridlocks", "collisions", "minutes"]
    table(header, rows())


def transfer() -> None:
    """Cities: each policy in the others

    The first seed's policy of each row, from the `resco` part, on the first 2 test cases of each
    column under `preset=resco`. Figures are seconds of delay.
    """

    def row(trained: str) -> list[str]:
        policies = load_policies(train("resco", trained, "preset=resco")["folder"])
        tasks = map(resco_task, NAMES)
        played = (evaluate(x, policies, x.cases("test", sized(2, 1))["default"]) for x in tasks)
        return [trained, *(f"{x.means['delay']:.1f}" for x in played)]

    table(["trained in", *NAMES], map(row, NAMES))


def own_clearances() -> None:
    """Cities: their own clearances and order

    `env=sumo_network env.config=CITY.sumocfg` with one training seed: each light keeps its cycle,
    its yellows and its minimum greens. Figures are seconds of delay on 8 unseen seeds. `varied` is
    the same with demand scaled by 0.8 to 1.2 and departures up to 60 s later.
    """
    words = "env.compare_with=[own_program,actuated,actuated_plan,rule]", *BARE
    runs = {city: train("own", city, *words) for city in NAMES if "cologne" in city}
    rivals = list(next(iter(runs.values()))["baselines"]["default"])

    def row(city: str, name: str) -> list[str]:
        ours, *theirs = (delay(runs[city], who, name) for who in ("", *rivals))
        cut = 1 - ours / theirs[0]
        return [city, name, *(f"{x:.1f}" for x in (ours, *theirs)), f"{cut:.0%}"]

    header = ["city", "demand", "learned", *(x.replace("_", " ") for x in rivals), "below own"]
    table(header, (row(city, name) for city in runs for name in ("default", "varied")))


def detectors() -> None:
    """Cities: lane detectors alone

    The `movements` view knows the link that each vehicle will use, which takes connected vehicles.
    With `env.view=detectors`, the policy and the rule know only lanes. One training seed under
    `preset=resco`; figures are seconds of delay on 8 unseen seeds.
    """
    words = "preset=resco", "env.view=detectors", "env.compare_with=[rule]", *BARE

    def row(city: str) -> list[str]:
        runs = train("detectors", city, *words), train("resco", city, "preset=resco")
        return [city, *(f"{delay(run, who):.1f}" for run in runs for who in ("", "rule"))]

    header = ["city", "learned", "tuned rule", "learned, with links", "tuned rule, with links"]
    table(header, map(row, sized(["cologne1", "ingolstadt1"], NAMES)))


if __name__ == "__main__":
    if not (CITIES or QUICK or "--text" in sys.argv):
        print("The cities are left out. Name their folder with --cities FOLDER.")
        sys.exit()
    run_parts(resco, transfer, own_clearances, detectors)
