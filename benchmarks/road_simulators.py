"""The parts of `benchmarks.roads` that set `native` against SUMO, with no learning."""

import sys
import time
from collections.abc import Iterator
from contextlib import closing, redirect_stdout
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from benchmarks.measure import (
    interval,
    scratch,
    sized,
    table,
)
from orchestrator_traffic import (
    FigureEightTask,
    MergeTask,
    NativeSimulator,
    RingTask,
    SumoSimulator,
)
from orchestrator_traffic.pictures.episodes import record_episode
from orchestrator_traffic.roads.tracks import Ring
from orchestrator_traffic.sumo import networks

SIMULATORS = (NativeSimulator(), SumoSimulator(processes=1))


def on(simulator: object, task: Any) -> Any:
    task.simulator = simulator
    return task


def agreement() -> None:
    """Roads: native against SUMO

    All-human traffic on the same test cases, 12 for each scene, with a 95 % interval over cases.
    Both simulators are given the same drivers, demand and noise; SUMO follows and gives way by its
    own models. The second table follows one ring of 245 m for 375 s. The range of speeds in its
    last 100 s shows the stop-and-go wave on both.
    """

    open_road = ["mean_speed", "travel_time", "delay", "throughput"]

    def rows() -> Iterator[list[object]]:
        for name, task, metrics in (
            ("ring", RingTask(hold=100), ["mean_speed"]),
            ("figure_eight", FigureEightTask(hold=100), ["mean_speed"]),
            ("merge", MergeTask(hold=50), [*open_road, "ramp_throughput"]),
        ):
            cases = task.cases("test", sized(12, 1))["default"]
            both = [on(simulator, task).all_human(cases) for simulator in SIMULATORS]
            for metric in metrics:
                native, sumo = ([x.metrics[metric] for x in outcomes] for outcomes in both)
                gap = 100 * abs(fmean(native) / fmean(sumo) - 1)
                figures = [interval(native, ".2f"), interval(sumo, ".2f"), f"{gap:.2f} %"]
                yield [name, metric, *figures]

    def trajectories() -> Iterator[list[object]]:
        for noise in (0.0, 0.2):
            tasks = (on(simulator, RingTask(hold=100, noise=noise)) for simulator in SIMULATORS)
            native, sumo = (
                np.stack(record_episode(task, None, {"seed": 1, "length": 245}).frames)
                for task in tasks
            )
            apart = np.abs((native["along"] - sumo["along"] + 122.5) % 245 - 122.5).max()
            lasts = [frames["speed"][-200:] for frames in (native, sumo)]
            yield [
                noise,
                f"{apart:.2g}",
                f"{np.abs(native['speed'] - sumo['speed']).max():.2g}",
                *(f"{speeds.min():.1f} to {speeds.max():.1f}" for speeds in lasts),
            ]

    table(["scene", "metric", "native", "SUMO", "apart"], rows())
    header = ["noise", "furthest apart (m)", "speeds apart (m/s)", "native speeds", "SUMO speeds"]
    table(header, trajectories())


def speed() -> None:
    """Roads: vehicle steps a second on the ring

    `native` is the whole env: noise, the safe speed, observations, rewards and resets. libsumo is
    at its best: in this process, with no noise, no control and no emissions, and only the speeds
    read back. Each figure is over 5 turns, taken in alternation on one core. The env has 256 copies
    by default, and its PPO preset has 64 that are observed every 20 steps.
    """
    with redirect_stdout(sys.stderr):  # it may print a warning, which is no figure
        import libsumo

        from orchestrator_traffic.sumo.worker.running import load

    steps, lap = sized(3000, 100), Ring(1, 22, (245, 245), 1, 1, False).plan(0, 0, {})
    scenario = networks.scenario_maker(RingTask(warm_up=0).road_scene())(lap)

    def bare(routes: Path) -> float:
        load([f"--net-file={scenario.network}", f"--route-files={routes}", "--step-length=0.1"], 0)
        libsumo.simulation.step()
        names, began = libsumo.vehicle.getIDList(), time.perf_counter()
        for _ in range(steps):
            libsumo.simulation.step()
            list(map(libsumo.vehicle.getSpeed, names))
        return steps * len(names) / (time.perf_counter() - began)

    def native(copies: int, hold: int) -> float:
        with closing(on(SIMULATORS[0], RingTask(hold=hold, steps=steps)).make_env(copies)) as env:
            actions = np.full((copies, 1), 0.1, np.float32)
            env.reset(seed=0)
            began = time.perf_counter()
            env.reset()
            for _ in range(steps // hold):
                env.step(actions)
            # The warm-up's time is counted, and its steps are not.
            return steps * copies * 22 / (time.perf_counter() - began)

    ways = [(256, 1), (1024, 1), (64, 20), (256, 20)]
    with scratch() as folder:
        (routes := folder / "ring.rou.xml").write_text(scenario.routes)
        turns = [(bare(routes), *(native(*way) for way in ways)) for _ in range(sized(5, 1))]
        libsumo.close()
    theirs, *ours = np.array(turns).T
    rows = [["libsumo", interval(theirs / 1e6, ".2f"), ""]]
    for (copies, hold), rates in zip(ways, ours, strict=True):
        every = f"{hold} steps" if hold > 1 else "step"
        figures = interval(rates / 1e6, ".0f"), interval(rates / theirs, ".0f")
        rows.append([f"native, {copies:,} copies, observed every {every}", *figures])
    table(["simulator", "million vehicle steps a second", "times libsumo"], rows)
