"""Traffic lights: python -m benchmarks.lights"""

import copy
import functools
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, redirect_stdout
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.measure import (
    QUICK,
    SEEDS,
    interval,
    listed,
    orchestrator,
    results,
    run_parts,
    scratch,
    sized,
    table,
)
from orchestrator import Case, Policy
from orchestrator.config.compose import compose_config
from orchestrator.evaluation.scoring import evaluate
from orchestrator.roles.evaluation import Evaluation
from orchestrator.runs.loading import load_policies
from orchestrator_traffic import GridTask, SumoSimulator

ROOT = Path(__file__).parents[1]
CASES = sized(30, 2)
SCENE = sized([], ["env.seconds=60", "env.tuning_cases=1"])
TRAINING = sized([], ["train.steps=200", "env.num_envs=4", "env.validation_cases=1"])
COLUMNS = {
    "delay": "delay (s)",
    "fuel": "fuel (g/km)",
    "travel_time": "travel time (s)",
    "throughput": "throughput (veh/h)",
}
RIVALS = "fixed_time", "actuated", "max_pressure"
_GRID_RUNS = TemporaryDirectory(prefix="benchmark-")
Policies = dict[str, Policy]
Scores = Sequence[Evaluation]


def tasks(*words: str) -> tuple[Any, Any, list[Case]]:
    """The env on `native` and on SUMO, and its first test cases."""
    native = compose_config([*words, *SCENE]).env
    sumo = copy.copy(native)
    sumo.simulator = SumoSimulator(processes=1)
    return native, sumo, native.cases("test", CASES)["default"]


def baseline(task: GridTask, name: str, cases: Sequence[Case]) -> Evaluation:
    return Evaluation(name, cases, task.play(task.controller(name), cases))


def train(folder: Path, *words: str) -> tuple[Path, float]:
    """The run's folder, and the seconds that its command took."""
    cost = orchestrator(*words, *SCENE, *TRAINING, "train.test=false", f"output_dir={folder}")
    return next(folder.glob("runs/*")), cost.seconds


@functools.cache
def train_lights(seed: int) -> tuple[Path, float]:
    return train(Path(_GRID_RUNS.name, str(seed)), "env=grid", f"seed={seed}")


def train_briefly(*words: str) -> tuple[Policies, float]:
    """The policies of a run that is not kept, and its seconds."""
    with scratch() as folder:
        run, seconds = train(folder, *words)
        return load_policies(run), seconds


def mean(scores: Scores, metric: str) -> float:
    return fmean(score.means[metric] for score in scores)


def row(name: str, on_sumo: Scores, on_native: Scores) -> list[str]:
    """The interval is over training seeds if there are several, and else over cases."""

    def spread(metric: str) -> list[float]:
        return [x.means[metric] for x in on_sumo] if on_sumo[1:] else on_sumo[0].values(metric)

    return [
        name,
        *(interval(spread(metric), ".2f") for metric in ("delay", "fuel")),
        f"{mean(on_sumo, 'travel_time'):.1f}",
        f"{mean(on_sumo, 'throughput'):,.0f}",
        f"{sum(sum(x.values('collisions')) for x in on_sumo):.0f}",
        f"{sum(sum(x.values('failed')) for x in on_sumo):.0f}",
        f"{mean(on_native, 'delay'):.2f}",
    ]


def score_table(scores: Mapping[str, Sequence[Scores]]) -> None:
    header = ["on SUMO", *COLUMNS.values(), "collisions", "failed", "delay on native (s)"]
    table(header, (row(name, *both) for name, both in scores.items()))
    print()


def agreement() -> None:
    """The grid on both simulators.

    Each baseline plays the same test cases on both: 20 on the 3 by 3 grid, and 4 on the 5 by 5,
    for which it is tuned on 2 training cases. Each cell is `native` / SUMO, and their difference.
    """
    metrics, rows, worst = ("mean_speed", "travel_time", "delay"), [], 0.0
    for size, count, words in sized([(3, 20, []), (5, 4, ["env.tuning_cases=2"])], [(2, 2, [])]):
        native, sumo, cases = tasks("env=grid", f"env.size={size}", *words)
        for name in RIVALS:
            ours, theirs = (baseline(task, name, cases[:count]).means for task in (native, sumo))
            gaps = [ours[metric] / theirs[metric] - 1 for metric in metrics]
            worst = max(worst, *map(abs, gaps))
            cells = [
                f"{ours[metric]:.2f} / {theirs[metric]:.2f} ({gap:+.1%})"
                for metric, gap in zip(metrics, gaps, strict=True)
            ]
            rows.append([f"{size} by {size}", name.replace("_", " "), *cells])
    table(["grid", "lights", "mean speed (m/s)", "travel time (s)", "delay (s)"], rows)
    print(f"\nThe largest difference is {worst:.1%}.")


def _env_rate(task: GridTask, copies: int) -> float:
    """Vehicle steps a second through `step`, over an episode and its reset."""
    with closing(task.make_scenes(copies)) as scenes:
        hold, switch = ({"tl": np.full((copies, task.size**2), x)} for x in (0, 1))
        scenes.reset(seed=0, options={})
        scenes.step(hold)
        began = time.perf_counter()
        scenes.reset(seed=1, options={})
        for second in range(task.seconds):
            *_, info = scenes.step(hold if second % 13 else switch)
        return info["driven_s"].sum() / (time.perf_counter() - began)


def _bare_rate(task: GridTask) -> float:
    with redirect_stdout(None):  # it prints advice about pyarrow
        import libsumo

    from orchestrator_traffic.simulation.grid_layout import lay_out
    from orchestrator_traffic.sumo.grid import sumo_arguments
    from orchestrator_traffic.sumo.worker.grid import GridWorker

    worker = GridWorker(sumo_arguments(lay_out(task.size)), task.size, is_recorded=False)
    worker.start(0)
    due = np.random.default_rng(1).random((task.seconds, 4 * task.size)) < task.inflow / 3600
    due[1:] &= ~due[:-1]  # entries are two seconds apart at the least
    began, steps = time.perf_counter(), 0
    for second, arrivals in enumerate(due):
        worker.show([2 * (second // 13 % 2) + (second % 13 < 3)] * task.size**2)
        for corridor in np.flatnonzero(arrivals):
            libsumo.vehicle.add(f"{second}.{corridor}", str(corridor), "human", departSpeed="30")
        libsumo.simulation.step()
        names = libsumo.vehicle.getIDList()
        steps += len([(libsumo.vehicle.getDistance(x), libsumo.vehicle.getSpeed(x)) for x in names])
    seconds = time.perf_counter() - began
    libsumo.close()
    return steps / seconds


def speed() -> None:
    """Speed of the grid.

    Vehicle steps a second on one core, on the 3 by 3 grid with a 26 s cycle, from five rounds that
    take the rows in turn. The envs compute every light's observation and reward each second. The
    bare loop only sets the lights, steps libsumo and reads each position and speed.
    """
    native, sumo, _ = tasks("env=grid", "env.decision_seconds=1")
    ways = {
        f"`native`, {native.num_envs} scenes": functools.partial(
            _env_rate, native, native.num_envs
        ),
        "`sumo`, through its worker": functools.partial(_env_rate, sumo, 1),
        "libsumo in a bare loop": functools.partial(_bare_rate, sumo),
    }
    rates = np.array([[measure() for measure in ways.values()] for _ in range(sized(5, 1))]).T
    table(
        ["simulator", "thousand vehicle steps a second", "`native` is faster by"],
        (
            [name, interval(own / 1000, ",.0f"), interval(rates[0] / own, ".0f") if index else ""]
            for index, (name, own) in enumerate(zip(ways, rates, strict=True))
        ),
    )


def grid() -> None:
    """Learned lights on the grid.

    `python -m orchestrator env=grid`, on SB3 and `native` with training seeds 0 to 2. Each run's
    best checkpoint plays 30 test cases. The baselines are tuned on 16 training cases. Intervals are
    95 %: over training seeds for a policy, and over cases for a baseline.
    """
    native, sumo, cases = tasks("env=grid")
    runs, seconds = zip(*map(train_lights, SEEDS), strict=True)
    both, policies = (sumo, native), [load_policies(run) for run in runs]
    scores = {"learned": [[evaluate(task, x, cases, "") for x in policies] for task in both]}
    for name in RIVALS:
        scores[name.replace("_", " ")] = [[baseline(task, name, cases)] for task in both]
    score_table(scores)
    fixed, plan = mean(scores["fixed time"][0], "delay"), native.controller("fixed_time")
    cuts = [100 * (1 - x.means["delay"] / fixed) for x in scores["learned"][0]]
    print(f"Delay is {listed(cuts)} % below fixed time, whose tuned cycle is {plan.cycle} s.")
    print(f"Training took {listed(seconds, '.0f')} s.")


def grid_cav() -> None:
    """Lights and connected vehicles together.

    `python -m orchestrator env=grid_cav groups.tl.init_from=RUN`, on RLlib and `native`, where RUN
    has the same seed and is from `env=grid`. 30 % of vehicles are connected. Seeds, cases and
    intervals are as for the grid. "Lights alone" have human drivers only: once as `env=grid` left
    them, and once trained on for as many steps with the same fuel weight. Both critics start from
    trained lights, which narrows any gap between them. "From nothing" is plain `env=grid_cav`, with
    one seed.
    """
    native, sumo, cases = tasks("env=grid_cav")
    mixed, human = (sumo, native), tasks("env=grid")[1::-1]
    starts, seconds = [train_lights(seed)[0] for seed in SEEDS], []

    def continued(*words: str) -> Iterator[Policies]:
        for seed, start in zip(SEEDS, starts, strict=True):
            policies, took = train_briefly(*words, f"seed={seed}", f"groups.tl.init_from={start}")
            seconds.append(took + results(start.parents[1])[0]["seconds"])
            yield policies

    learned = {
        name: [*continued("env=grid_cav", f"groups.tl.centralized_critic={is_central}")]
        for name, is_central in (("centralized critic", True), ("local critic", False))
    }
    joint = compose_config(["env=grid_cav"])
    thrifty = [
        f"env.fuel_weight={native.fuel_weight}",
        "env.objective=return",
        "env.minimize=false",
    ]
    thrifty += [
        f"train.steps={joint.train.steps}",
        f"train.checkpoint_every={joint.train.checkpoint_every}",
    ]
    alone = {
        "lights alone": [load_policies(start) for start in starts],
        "lights alone, rewarded for fuel too": [
            *continued("env=grid", *thrifty, "algo.learning_rate=[2e-3,0]")
        ],
    }
    fresh = {} if QUICK else {"from nothing": [train_briefly("env=grid_cav")[0]]}
    scores = {
        name: [[evaluate(task, x, cases, "") for x in policies] for task in both]
        for both, players in ((mixed, learned | fresh), (human, alone))
        for name, policies in players.items()
    }
    scores["fixed time"] = [[baseline(task, "fixed_time", cases)] for task in mixed]
    score_table(scores)
    print(f"Training took at most {max(seconds):.0f} s, with the first lights.")
    _picture(sumo, learned["centralized critic"][0], cases[0])


def _picture(task: GridTask, policies: Policies, case: Case) -> None:
    from orchestrator_traffic.pictures.episodes import record_episode
    from orchestrator_traffic.pictures.space_time import draw_space_time

    with scratch() as folder:
        path = (folder if QUICK else ROOT / "docs" / "images") / "grid_cav.png"
        draw_space_time([record_episode(task, who, case) for who in (None, policies)], path)
    print("\n![One street under fixed time, and under learned control](../images/grid_cav.png)")


def own_network() -> None:
    """The example street.

    `python -m orchestrator env=sumo_network env.config=examples/high_street/street.sumocfg`, with
    training seeds 0 to 2 and 8 test cases. Intervals are as for the grid. `greedy` may give any
    green at any time, while the policy keeps each light's cycle order.
    """
    words = ["env=sumo_network", f"env.config={ROOT / 'examples/high_street/street.sumocfg'}"]
    task = compose_config([*words, *SCENE, "simulator.processes=1"]).env
    cases, learned, seconds = task.cases("test", sized(8, 1))["default"], [], []
    for seed in SEEDS:
        policies, took = train_briefly(*words, f"seed={seed}")
        learned.append(evaluate(task, policies, cases, ""))
        seconds.append(took)
    rivals = task.baselines("default", cases)
    scores = {"learned": learned} | {x: [Evaluation(x, cases, rivals[x])] for x in rivals}
    header = ["on SUMO", *COLUMNS.values(), "collisions", "failed"]
    table(header, (row(name.replace("_", " "), x, x)[:-1] for name, x in scores.items()))
    print(f"\nTraining took {listed(seconds, '.0f')} s.")


if __name__ == "__main__":
    run_parts(agreement, speed, grid, grid_cav, own_network)
