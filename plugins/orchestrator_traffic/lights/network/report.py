"""What an engineer takes away from a test: a table of junctions, a map, and plans for SUMO."""

import bisect
import copy
import logging
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from orchestrator import Evaluation, Policy
from orchestrator.toolkit.envs import evaluate
from orchestrator.toolkit.support import write_atomically, write_rows
from orchestrator_traffic.lights.network.baselines import tuned
from orchestrator_traffic.lights.network.messages import Approach, Count
from orchestrator_traffic.lights.network.plans import Plan
from orchestrator_traffic.lights.network.trials import Trials
from orchestrator_traffic.pictures.delay_map import draw_delay_map

log = logging.getLogger(__name__)
_LEVEL_SECONDS = (10, 20, 35, 55, 80)
"""The most delay of the levels of service A to E at a signal, in the Highway Capacity Manual."""
_MOST_SHOWN = 25


def level_of_service(delay: float) -> str:
    return "ABCDEF"[bisect.bisect_left(_LEVEL_SECONDS, delay)]


def keep_plans(trials: Trials, names: Sequence[str], folder: Path) -> None:
    for name in names:
        plan, _ = tuned(trials, name)
        assert isinstance(plan, Plan)
        folder.mkdir(exist_ok=True)
        write_atomically(path := folder / f"{name}.add.xml", plan.text(trials.task, trials.city))
        log.info("The plan of %s is in %s", name, path)


def keep_junctions(
    trials: Trials, policies: Mapping[str, Policy], evaluation: Evaluation, plots: Path
) -> None:
    """Write the table of junctions and the map of delays."""
    task, folder, label = copy.copy(trials.task), plots.parent, evaluation.label
    cases = evaluation.cases[: task.report_cases]
    (played,) = trials.play([None], cases, counted=True)
    before, drawing = [x.counted for x in played if x.counted], trials.city.drawing()
    task.counts = after = list[Count]()
    evaluate(task, policies, cases)
    if not len(before) == len(after) == len(cases):
        log.warning("SUMO failed in an episode that was counted, so there is no table or map.")
        return
    rows = list(_rows(before, after))
    write_rows(path := folder / "evaluations" / f"{label}_junctions.csv", rows)
    wholes = [row for row in rows if row["approach"] == "all" and row["vehicles"]]
    levels = {x["junction"]: f"{x['own_program_level']} to {x['level']}" for x in wholes}
    title = (
        f"Change in delay from the own program to the policy: {label}, {len(cases)} of its cases"
    )
    draw_delay_map(
        *drawing, _changes(before, after), levels, title, plots / f"{label}_delay_map.png"
    )
    log.info("%s", _summary(wholes, path))


def _summary(junctions: Sequence[Mapping[str, Any]], path: Path) -> str:
    worst = sorted(junctions, key=lambda row: -row["delay"])[:_MOST_SHOWN]
    width = max((len(row["junction"][:40]) for row in worst), default=0)
    lines = [
        f"  {x['junction'][:40]:{width}}  {x['own_program_delay']:6.1f} s {x['own_program_level']}"
        f"  to {x['delay']:6.1f} s {x['level']}"
        for x in worst
    ]
    heading = "Delay and level of service, from the own program to the policy:"
    return "\n".join([heading, *lines, f"Every junction and approach is in {path}"])


def _rows(before: Sequence[Count], after: Sequence[Count]) -> Iterator[dict[str, Any]]:
    for light in after[0].flows:
        own = [x for x in after[0].approaches if x.light == light]
        for edge, street in [(None, ""), *((x.edge, x.street) for x in own)]:
            theirs, ours = (
                _figures([_at(count, light, edge) for count in counts])
                for counts in (before, after)
            )
            row = {"junction": light, "approach": edge or "all", "street": street}
            yield row | ours | {f"own_program_{key}": value for key, value in theirs.items()}


def _at(count: Count, light: str, edge: str | None) -> list[Approach]:
    return [x for x in count.approaches if x.light == light and edge in (None, x.edge)]


def _figures(episodes: Sequence[Sequence[Approach]]) -> dict[str, Any]:
    """A junction's mean queue is the sum of its approaches', and its 95 % queue the longest."""
    vehicles = sum(x.vehicles for episode in episodes for x in episode)
    delay = sum(x.lost_s for episode in episodes for x in episode) / vehicles if vehicles else None
    means, highs = [], []
    for same in zip(*episodes, strict=True):
        seconds = np.sum(list(zip_longest(*(x.queues for x in same), fillvalue=0)), 1)
        means.append(np.average(np.arange(len(seconds)), weights=seconds))
        highs.append(int(np.searchsorted(seconds.cumsum(), 0.95 * seconds.sum())))
    return {
        "vehicles": vehicles / len(episodes),
        "delay": delay and round(delay, 2),
        "level": None if delay is None else level_of_service(delay),
        "mean_queue": round(float(sum(means)), 2),
        "queue_95": max(highs, default=0),
    }


def _changes(before: Sequence[Count], after: Sequence[Count]) -> dict[str, float]:
    """The change in the seconds that a vehicle loses on each edge."""

    def per_vehicle(counts: Sequence[Count]) -> dict[str, float]:
        edges = {edge for count in counts for edge in count.edges}
        sums = {x: np.sum([count.edges.get(x, (0, 0)) for count in counts], 0) for x in edges}
        return {edge: lost / vehicles for edge, (vehicles, lost) in sums.items()}

    old, new = per_vehicle(before), per_vehicle(after)
    return {edge: new[edge] - old[edge] for edge in old.keys() & new.keys()}
