"""The scenes of `env=sumo_network`."""

import logging
import math
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from orchestrator import Agents, UserError
from orchestrator.toolkit.support import unknown
from orchestrator_traffic.lights.control import readings as column
from orchestrator_traffic.lights.control.nema import nema_greens
from orchestrator_traffic.lights.control.programs import Green, greens_of, in_whole_steps, place_of
from orchestrator_traffic.lights.network.contents import Contents
from orchestrator_traffic.lights.network.inputs import CONFIG_NAME, NOWHERE, Bundle
from orchestrator_traffic.lights.network.messages import TOTALS, Control, Report, Survey
from orchestrator_traffic.lights.network.notices import Notices, cautions, left_out, summary
from orchestrator_traffic.lights.network.settings import NetworkSettings
from orchestrator_traffic.lights.network.views import SIZE, Junctions
from orchestrator_traffic.lights.scenes import LightScenes
from orchestrator_traffic.lights.task import MAX_SECONDS
from orchestrator_traffic.simulation.arrays import Floats, Ints
from orchestrator_traffic.simulation.signals import Timings
from orchestrator_traffic.sumo.copies import SumoCopies, SumoFailure

_WORKER = "orchestrator_traffic.lights.network.worker:NetworkWorker"
MAX_LIGHTS = 1000
DEFAULT_SECONDS = 3600


class NetworkScenes(LightScenes):
    """A user's network, with an agent for each light.

    Observation: see `views`. It has one size, whatever the junction.
    Action: hold (0), or go on to the program's next green phase (1).
    Reward: minus the seconds lost before the light, and an equal share of those lost elsewhere.
    End: cut after the task's seconds.
    """

    def __init__(self, task: NetworkSettings, copies: int, timeout_seconds: float) -> None:
        with ExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="scenario-"))
            self._bundle, scenario = Bundle(Path(folder)), task.scenario()
            config = self._bundle.write(scenario.files, scenario.options)
            contents = self._bundle.contents
            self._notices = Notices(task.said, Path(task.config or "").name == CONFIG_NAME)
            # A vehicle type can ask for this device, which then writes into the working folder.
            arguments = [f"--configuration-file={config}", f"--device.ssm.file={NOWHERE}"]
            arguments.append("--time-to-teleport=-1")  # or a starved street's cars jump the light
            hosted = arguments, task.recordings is not None
            self._copies = SumoCopies(_WORKER, hosted, copies, timeout_seconds)
            stack.callback(self._copies.close)
            survey: Survey = self._ask("survey")
            self._pass_on_warnings()
            lights = _controlled(task, survey, contents)
            self._seconds = _episode_seconds(task, survey)
            if not self._ask("has_traffic", self._seconds):
                raise UserError(
                    f"{task.network or task.config} has no vehicles in an episode's "
                    f"{self._seconds:,} s. Name a route file in env.routes, or set env.begin to "
                    "the second at which its traffic starts."
                )
            self._copies.warnings()  # an episode will give these again, and in full
            if (scheduled := contents.scheduled & set(lights)) and not task.runs_own_programs:
                # A switch of program would show its own state for a step, with no yellow.
                self._bundle = Bundle(Path(folder), unscheduled=scheduled)
                self._bundle.write(scenario.files, scenario.options)
            self._tell(survey, lights, scenario.ignored)
            self._resources = stack.pop_all()
        super().__init__(task, copies, _timings(task, list(lights.values())), SIZE)
        self._junctions = Junctions(lights, survey.junctions)
        lanes = self._junctions.exit_lanes if task.is_conventional else []
        self._control = Control(
            lights,
            task.runs_own_programs,
            lanes,
            self._seconds,
            _options(contents),
            has_removers=bool(contents.removers),
            is_scaled=survey.scale != 1 or bool(contents.scales),
        )
        self._start = _start(survey, lights)
        self._clock = np.zeros(copies, np.int64)
        self._nothing = Report(
            np.zeros((0, 5)),
            np.zeros(len(lights) + 1),
            np.zeros((len(lanes), 2)),
            [0.0] * len(TOTALS),
        )
        self._reports = [self._nothing] * copies

    def _restart(self, scenes: Ints, seeds: Sequence[int]) -> Mapping[str, Agents]:
        self._clock[scenes] = 0
        self.signals.phase[scenes], self.signals.age[scenes] = self._start
        pairs = zip(scenes, seeds, strict=True)
        self._gather("start", {scene: (seed, self._control) for scene, seed in pairs})
        return self._lights(np.zeros(self.signals.phase.shape))

    def step(self, actions: Mapping[str, Any]) -> tuple[Mapping[str, Agents], Any, dict[str, Any]]:
        signals, scenes = self.signals, np.flatnonzero(~self._ended)
        signals.switch(np.asarray(actions["tl"]), self._decision_seconds)
        self._clock[scenes] = np.minimum(
            self._clock[scenes] + self._decision_seconds, self._seconds
        )
        shown = signals.phase, signals.age, self._clock
        self._gather("step", {scene: [each[scene].tolist() for each in shown] for scene in scenes})
        signals.age += self._decision_seconds
        lost = np.array([report.lost for report in self._reports])
        groups = self._lights(-lost[:, :-1] - lost[:, -1:] / signals.phase.shape[1])
        if not (ended := self._ended).any():
            return groups, ended, {}
        if self._recordings is not None and (recording := self._copies.recording()):
            self._recordings.append(recording)
        totals = zip(TOTALS, np.array([report.totals for report in self._reports]).T, strict=True)
        info = {
            "failed": self._copies.failed,
            "seconds": np.full(self.num_envs, self._seconds),
            **dict(totals),
        }
        self._pass_on_warnings()
        self._notices.of_episodes(info["dropped"].max(), info["stranded"].max())
        return groups, ended, info

    def close(self) -> None:
        with self._resources:
            self._pass_on_warnings()

    @property
    def _ended(self) -> Any:
        return self._copies.failed | (self._clock >= self._seconds)

    def _tell(
        self, survey: Survey, lights: Mapping[str, Sequence[Green]], ignored: Sequence[str]
    ) -> None:
        demand = self._bundle.contents.demand(survey, self._seconds)
        read = summary(survey, lights, self._seconds, demand)
        for text in (read, *left_out(ignored, self._bundle)):
            self._notices.say(text, logging.INFO)
        for text in cautions(self._bundle, demand):
            self._notices.say(text)

    def _pass_on_warnings(self) -> None:
        self._notices.from_sumo(map(self._bundle.in_users_terms, self._copies.warnings()))

    @contextmanager
    def _naming_users_files(self) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            raise UserError(self._bundle.in_users_terms(str(error))) from None

    def _ask(self, method: str, *arguments: object) -> Any:
        try:
            with self._naming_users_files():
                return self._copies.ask_first(method, *arguments)
        except SumoFailure as failure:
            raise UserError(
                f"{failure} while it loaded the scenario. Try the files in SUMO itself, or raise "
                "simulator.timeout_seconds if they are large."
            ) from failure

    def _gather(self, method: str, requests: Mapping[Any, Sequence[object]]) -> None:
        with self._naming_users_files():
            for scene, report in self._copies.ask(method, requests).items():
                self._reports[scene] = report or self._nothing

    def _lights(self, rewards: Floats) -> dict[str, Agents]:
        signals, junctions = self.signals, self._junctions
        if self._is_conventional:
            seen = self._blank_readings(self._clock)
            for scene, report in enumerate(self._reports):
                seen[scene, :, column.PLANNED :] = junctions.read(report, signals.phase[scene])
        else:
            each = zip(self._reports, signals.phase, signals.age, signals.free, strict=True)
            seen = np.array([junctions.see(*scene) for scene in each], np.float32)
        return {"tl": Agents(np.ones(signals.phase.shape, np.bool_), seen, rewards)}


def _controlled(
    task: NetworkSettings, survey: Survey, contents: Contents
) -> dict[str, list[Green]]:
    source = task.network or task.config
    if not survey.junctions:
        raise UserError(
            f"{source} has no traffic lights, so there is nothing to control. Add some in netedit, "
            "or with netconvert --tls.guess."
        )
    if survey.step_seconds > 1:
        raise UserError(
            f"{task.config} has step-length {survey.step_seconds:g}, which is too coarse to time "
            "a yellow. Use 1 or less."
        )
    lights = {}
    for name in map(str, task.lights or survey.junctions):
        if name not in survey.junctions:
            raise unknown("light in env.lights", name, survey.junctions)
        junction = survey.junctions[name]
        if nema := contents.nema.get((name, junction.program_name)):
            greens = nema_greens(name, nema, task.yellow_seconds, junction.crossings)
        else:
            greens = greens_of(junction.program, task.yellow_seconds, junction.crossings)
        if len(greens) > 1:
            lights[name] = [in_whole_steps(green, survey.step_seconds) for green in greens]
        elif task.lights:
            raise UserError(
                f"The light '{name}' has fewer than two green phases, so there is nothing to "
                "choose. Take it out of env.lights."
            )
    if not lights:
        raise UserError(
            f"No light in {source} has two green phases, so there is nothing to choose. A light "
            "with one, such as a ramp meter, is not supported. Give a junction's light a program "
            "in netedit."
        )
    if len(lights) > MAX_LIGHTS:
        raise UserError(
            f"{source} has {len(lights):,} lights, and the limit is {MAX_LIGHTS:,}. "
            "Name some in env.lights."
        )
    return lights


def _episode_seconds(task: NetworkSettings, survey: Survey) -> int:
    own = math.ceil(survey.end - survey.begin) if survey.end else DEFAULT_SECONDS
    seconds = task.episode_seconds(task.seconds or own)
    if seconds > MAX_SECONDS and not task.wrappers.max_episode_steps:
        raise UserError(
            f"{task.config} runs for {seconds:,} s, and the limit for an episode is "
            f"{MAX_SECONDS:,}. Set env.seconds to play that many from its begin."
        )
    return seconds


def _options(contents: Contents) -> list[str]:
    """Only where needed, as each costs time or changes which random numbers a vehicle gets."""
    options = []
    if contents.unsorted or contents.has_included_departures:
        options.append("--route-steps=0")  # read bit by bit, a late line's early vehicle is skipped
    if contents.removers:
        options.append("--keep-after-arrival=2")  # to ask where a vehicle ended
    return options


def _start(survey: Survey, lights: Mapping[str, Sequence[Green]]) -> Floats:
    """Each light's green and its age. Vehicles of a saved state must not see a light jump."""
    if not survey.on_the_road:
        return np.zeros((2, len(lights)))
    return np.array([place_of(x, survey.junctions[name].shown) for name, x in lights.items()]).T


def _timings(task: NetworkSettings, lights: Sequence[Sequence[Green]]) -> Timings:
    counts = np.array([len(greens) for greens in lights])
    seconds = np.zeros((3, len(lights), counts.max()))
    for light, greens in enumerate(lights):
        for index, (phase, change) in enumerate(greens):
            shortest, longest = phase.limits or (0, task.max_green_seconds)
            seconds[:, light, index] = (
                max(shortest, task.min_green_seconds),
                min(longest, task.max_green_seconds),
                sum(step.seconds for step in change),
            )
    return Timings(counts, *seconds)
