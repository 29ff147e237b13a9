"""Plays baselines on a city. Each episode's outcome is kept in the user's cache."""

import copy
import functools
import hashlib
import importlib.metadata
import json
import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from orchestrator import Case, Episode, Outcome, UserError
from orchestrator.toolkit.support import read_json, write_json
from orchestrator_traffic.lights.control.controllers import Actuated, ScaledProgram
from orchestrator_traffic.lights.network.city import City
from orchestrator_traffic.lights.network.controllers import Controller, actions_of
from orchestrator_traffic.lights.network.messages import Approach, Count
from orchestrator_traffic.lights.network.plans import Plan
from orchestrator_traffic.lights.network.scenes import NetworkScenes
from orchestrator_traffic.lights.network.settings import NetworkSettings
from orchestrator_traffic.simulation.cache import cache_folder

log = logging.getLogger(__name__)
Method = Controller | Plan | None
"""None is the scenario's own program."""
_FORMAT = 1
_QUIETEST_SECONDS = 20
_RULES = (
    *("phases", "clearance", "view", "view_metres", "scale", "runs_own_programs"),
    *("decision_seconds", "yellow_seconds", "min_green_seconds", "max_green_seconds"),
)
"""The settings that shape an episode, beside the scenario."""


class Trial(NamedTuple):
    outcome: Outcome
    counted: Count | None


class Trials:
    def __init__(self, task: NetworkSettings, city: City) -> None:
        self.task, self.city = task, city
        self._scenario = [_code_digest(), city.digest(), list(city.lights), city.seconds]
        self._said_at = time.monotonic()

    def play(
        self,
        methods: Sequence[Method],
        cases: Sequence[Case],
        phases: str = "cycle",
        counted: bool = False,
    ) -> list[list[Trial]]:
        """The trials, by method and then by case. All methods must be of one kind."""
        task = self._task_for(methods[0], phases)
        task.counts = [] if counted else None
        rules = [*self._scenario, counted, *(getattr(task, key) for key in _RULES)]
        files = [[_file([*rules, repr(method), case]) for case in cases] for method in methods]
        pairs = dict(zip(chain(*files), product(methods, cases), strict=True))
        found = {
            file: record for file in pairs if task.recordings is None and (record := _read(file))
        }
        missing, size = [file for file in pairs if file not in found], len(self.city.copies.workers)
        scenes = NetworkScenes(task, self.city)
        for start in range(0, len(missing), size):
            batch = missing[start : start + size]
            records = self._episodes(task, scenes, [pairs[file] for file in batch])
            for file, record in zip(batch, records, strict=True):
                found[file] = record
                if not record["info"]["failed"]:
                    with suppress(OSError):  # It is only a cache.
                        write_json(file, record, _FORMAT)
            if time.monotonic() - self._said_at > _QUIETEST_SECONDS:
                self._said_at = time.monotonic()
                log.info("  %d of %d episodes", start + len(batch), len(missing))
        return [[_trial(task, pairs[file][1], found[file]) for file in row] for row in files]

    def _task_for(self, method: Method, phases: Any) -> NetworkSettings:
        task = copy.copy(self.task)
        task.phases, task.action_mask = phases, False
        task.view = "detectors" if task.shown == "detectors" else "movements"
        task.max_greens = max(map(len, self.city.lights.values()))
        if method is None or isinstance(method, Plan):
            task.runs_own_programs, task.decision_seconds = True, 60
        elif isinstance(method, Actuated | ScaledProgram):
            task.decision_seconds = 1
        return task

    def _episodes(
        self,
        task: NetworkSettings,
        scenes: NetworkScenes,
        batch: Sequence[tuple[Method, Case]],
    ) -> list[dict[str, Any]]:
        playing, plans = range(len(batch)), dict.fromkeys(range(len(batch)))
        for scene, (method, _) in enumerate(batch):
            if isinstance(method, Plan):
                plans[scene] = file = self.city.folder / f"plan-{scene}.add.xml"
                file.write_text(method.text(task, self.city), "utf-8")
        mask, cases = np.arange(scenes.num_envs) < len(batch), [case for _, case in batch]
        options = {"reset_mask": mask, "cases": cases, "plans": plans}
        scenes.begin(options)
        actions, returns = np.zeros_like(scenes.signals.phase), np.zeros(scenes.num_envs)
        ended = ~mask
        while not ended.all():
            for scene, (method, _) in enumerate(batch):
                if method is not None and not isinstance(method, Plan):
                    actions[scene] = actions_of(method, scenes.views, scene)
            ended, info = scenes.advance(actions)
            returns += scenes.rewards.sum(1)
        counts = {x: task.counts.pop(0) for x in playing if task.counts and not info["failed"][x]}
        return [
            {
                "info": {name: float(values[scene]) for name, values in info.items()},
                "return": returns[scene],
                "count": counts.get(scene),
            }
            for scene in playing
        ]


def _trial(task: NetworkSettings, case: Case, record: dict[str, Any]) -> Trial:
    own = task.score(Episode(case, record["return"], 0, False, record["info"]))
    logged = {key: record["info"][key] for key in task.log_info if key in record["info"]}
    returns = dict.fromkeys(("return", "return_tl"), record["return"])
    if count := record["count"]:
        count = Count([Approach(*approach) for approach in count[0]], *count[1:])
    return Trial(Outcome({**own.metrics, **logged, **returns}, own.details), count)


def _file(key: object) -> Path:
    name = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()[:32]
    return _folder() / f"{name}.json"


def _folder() -> Path:
    (folder := cache_folder() / "baselines").mkdir(exist_ok=True)
    return folder


def _read(file: Path) -> Any:
    with suppress(UserError):
        return read_json(file, _FORMAT)


@functools.cache
def _code_digest() -> str:
    """A hash of this plugin's code and SUMO's version, so that a change voids the cache."""
    files = sorted(Path(__file__).parents[2].rglob("*.py"))
    version = importlib.metadata.version("libsumo").encode()
    return hashlib.sha256(b"".join([version, *map(Path.read_bytes, files)])).hexdigest()
