"""The scenes of `env=sumo_network`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from orchestrator import Agents, Case, Group
from orchestrator.toolkit.support import FIRST_SEED
from orchestrator_traffic.lights.control import sightings as column
from orchestrator_traffic.lights.control.readings import HIGHEST
from orchestrator_traffic.lights.network.city import City
from orchestrator_traffic.lights.network.messages import TOTALS, Control, Report, Sight
from orchestrator_traffic.lights.network.settings import NetworkSettings
from orchestrator_traffic.lights.network.signals import NetworkSignals
from orchestrator_traffic.lights.network.views import Views
from orchestrator_traffic.simulation.arrays import Flags


class NetworkScenes:
    """A user's network, with an agent of the group `tl` for each light.

    Observation: see `views`. It has one size, whatever the junction.
    Action: see `signals`.
    Reward: minus the seconds lost at the light, and an equal share of those lost elsewhere.
    End: cut after the task's seconds. The last info holds the episode's totals.

    `reset` also takes the option `plans`: a file of programs, or None, for each scene.
    """

    def __init__(self, task: NetworkSettings, city: City) -> None:
        self.num_envs, self.city, self._task = len(city.copies.workers), city, task
        self.signals = NetworkSignals(task, self.num_envs, city.survey, city.lights)
        self.views = Views(task, city, self.signals)
        space = Box(0, HIGHEST, (self.views.size,))
        self.groups = {"tl": Group(len(city.lights), space, Discrete(self.signals.actions))}
        self._rng = np.random.default_rng(0)
        self._clock = np.full(self.num_envs, city.seconds)
        self._lost = np.zeros((self.num_envs, len(city.lights) + 1))
        self._totals = np.zeros((self.num_envs, len(TOTALS)))

    def reset(self, *, seed: int | None, options: Mapping[str, Any]) -> Mapping[str, Agents]:
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        self.begin(options)
        return self._agents()

    def begin(self, options: Mapping[str, Any]) -> None:
        """A reset without its observations."""
        mask, nothing = options.get("reset_mask"), [None] * self.num_envs
        scenes = np.arange(self.num_envs) if mask is None else np.flatnonzero(mask)
        cases = nothing if options.get("cases") is None else options["cases"]
        requests = {}
        for scene in scenes.tolist():
            case = cases[scene] or self._training_case()
            plan = options.get("plans", nothing)[scene]
            arguments = self.city.arguments(self._task.runs_own_programs, plan)
            # Measuring emissions slows SUMO, so training does it only if infos are logged.
            if cases[scene] or self._task.log_info:
                arguments.append("--device.emissions.probability=1")
            control = self._control(arguments, case)
            is_counted = bool(cases[scene]) and self._task.counts is not None
            requests[scene] = int(case["seed"]), control._replace(is_counted=is_counted)
        self._clock[scenes], self._totals[scenes] = 0, 0.0
        self.signals.restart(scenes)
        self._note(self.city.ask("start", requests, afresh=True))
        self.views.stuck[scenes] = 0.0

    def step(self, actions: Mapping[str, Any]) -> tuple[Mapping[str, Agents], Any, dict[str, Any]]:
        ended, info = self.advance(np.asarray(actions["tl"]))
        return self._agents(), ended, info

    def advance(self, actions: Any) -> tuple[Flags, dict[str, Any]]:
        """A step without its observations."""
        signals, city, requests = self.signals, self.city, {}
        changing = signals.follow(actions) | (self._clock == 0)[:, None]
        for scene in np.flatnonzero(~self._ended).tolist():
            lights = (
                () if self._task.runs_own_programs else np.flatnonzero(changing[scene]).tolist()
            )
            shown = signals.origin[scene], signals.phase[scene], signals.age[scene]
            self._clock[scene] = min(self._clock[scene] + self._task.decision_seconds, city.seconds)
            changes = [(light, *(x[light].item() for x in shown)) for light in lights]
            requests[scene] = changes, self._clock[scene].item()
        signals.wait()
        self._note(city.ask("step", requests))
        if not (ended := self._ended).any():
            return ended, {}
        if self._task.recordings is not None and (recording := city.copies.recording()):
            self._task.recordings.append(recording)
        if self._task.counts is not None:
            done = {x: () for x in requests if ended[x] and not city.copies.failed[x]}
            self._task.counts.extend(filter(None, city.ask("count", done).values()))
        info = {"failed": city.copies.failed, "seconds": np.full(self.num_envs, city.seconds)}
        info |= zip(TOTALS, self._totals.T.copy(), strict=True)
        city.pass_on_warnings()
        city.notices.of_episodes(info["dropped"].max(), info["stranded"].max())
        return ended, info

    @property
    def rewards(self) -> Any:
        """`[scene, light]`, of the last step."""
        return -self._lost[:, :-1] - self._lost[:, -1:] / len(self.city.lights)

    def close(self) -> None:
        self.city.close()

    @property
    def _ended(self) -> Flags:
        return np.asarray(self.city.copies.failed | (self._clock >= self.city.seconds))

    def _training_case(self) -> Case:
        return self._task.varied(int(self._rng.integers(FIRST_SEED["validation"])))

    def _control(self, arguments: Sequence[str], case: Case) -> Control:
        task, city = self._task, self.city
        scale = city.survey.scale * case.get("scale", 1.0)
        demand = [f"--scale={scale}"]
        if jitter := case.get("jitter_seconds"):
            demand.append(f"--random-depart-offset={jitter}")
        has_people = city.contents.has_people and task.shown != "streams"
        sight = Sight(task.view_metres, task.shown != "detectors", has_people)
        return Control(
            [*arguments, *demand],
            self.signals.lights,
            None if task.runs_own_programs else sight,
            city.seconds,
            task.decision_seconds,
            str(city.folder),
            is_scaled=scale != 1 or bool(city.contents.scales),
            is_recorded=task.recordings is not None,
        )

    def _note(self, reports: Mapping[int, Report | None]) -> None:
        seconds = self._task.decision_seconds
        for scene, report in reports.items():
            rows, lost, crawling, totals = report or Report(
                np.zeros((0, column.COLUMNS)), np.zeros(1)
            )
            self.views.note(scene, rows, crawling, seconds)
            self._lost[scene] = lost
            if self.city.contents.has_people:  # Their waiting counts in the reward.
                people = rows[rows[:, column.ON_FOOT] > 0]
                waits = np.minimum(people[:, column.WAITED], seconds)
                np.add.at(self._lost[scene], people[:, column.LIGHT].astype(np.int64), waits)
            if totals:
                self._totals[scene] = list(totals.values())

    def _agents(self) -> dict[str, Agents]:
        present = np.ones(self.signals.phase.shape, np.bool_)
        masks = self.signals.masks() if self._task.action_mask else None
        return {"tl": Agents(present, self.views.observations(), self.rewards, masks=masks)}
