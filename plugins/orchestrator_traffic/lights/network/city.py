"""A user's scenario, checked and ready to be played on SUMO workers."""

import hashlib
import logging
import math
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from orchestrator import UserError
from orchestrator.toolkit.support import unknown
from orchestrator_traffic.lights.control.nema import nema_greens
from orchestrator_traffic.lights.control.programs import Green, greens_of, in_whole_steps
from orchestrator_traffic.lights.network.contents import Contents
from orchestrator_traffic.lights.network.inputs import CONFIG_NAME, NOWHERE, Bundle
from orchestrator_traffic.lights.network.messages import Drawing, Survey
from orchestrator_traffic.lights.network.notices import Notices, cautions, left_out, summary
from orchestrator_traffic.lights.network.settings import NetworkSettings
from orchestrator_traffic.lights.task import MAX_SECONDS
from orchestrator_traffic.sumo.copies import SumoCopies, SumoFailure

_WORKER = "orchestrator_traffic.lights.network.worker.episode:NetworkWorker"
MAX_LIGHTS = 1000
DEFAULT_SECONDS = 3600


class City:
    def __init__(self, task: NetworkSettings, copies: int, timeout_seconds: float) -> None:
        with ExitStack() as stack:
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="scenario-")))
            self._own = self._steered = Bundle(self.folder / "own")
            scenario = task.scenario()
            self._own.write(scenario.files, scenario.options)
            self.contents = contents = self._own.contents
            self.notices = Notices(task.said, Path(task.config or "").name == CONFIG_NAME)
            self.copies = SumoCopies(_WORKER, (), copies, timeout_seconds)
            stack.callback(self.copies.close)
            survey: Survey = self._ask("survey", _arguments(self._own), afresh=True)
            self.survey = survey = survey._replace(scale=survey.scale * task.scale)
            self.pass_on_warnings()
            self.lights = _controlled(task, survey, contents)
            self.seconds = _episode_seconds(task, survey)
            if not self._ask("has_traffic", self.seconds):
                raise UserError(
                    f"{task.network or task.config} has no vehicles in an episode's "
                    f"{self.seconds:,} s. Name a route file in env.routes, or set env.begin to "
                    "the second at which its traffic starts."
                )
            self.copies.warnings()  # an episode will give these again, and in full
            if scheduled := contents.scheduled & set(self.lights):
                # A switch of program would show its own state for a step, with no yellow.
                self._steered = Bundle(self.folder / "steered", unscheduled=scheduled)
                self._steered.write(scenario.files, scenario.options)
            self._tell(scenario.ignored)
            self._resources = stack.pop_all()

    def arguments(self, runs_own_programs: bool, plan: Path | None = None) -> list[str]:
        """SUMO's command line. A plan's programs take the place of the scenario's."""
        bundle = self._own if runs_own_programs and not plan else self._steered
        arguments = _arguments(bundle)
        # Only where needed, as it changes which random numbers a vehicle gets.
        if self.contents.unsorted or self.contents.has_included_departures:
            arguments.append("--route-steps=0")  # read bit by bit, a late line's vehicle is skipped
        if plan:
            files = [*bundle.copies.get("additional-files", ()), plan]
            arguments.append(f"--additional-files={','.join(map(str, files))}")
        return arguments

    def digest(self) -> str:
        """A hash of the scenario's files, which does not depend on where they are."""
        files = sorted(self._own.folder.iterdir())
        return hashlib.sha256(b"\0".join(path.read_bytes() for path in files)).hexdigest()

    def drawing(self) -> Drawing:
        drawing: Drawing = self._ask("drawing", _arguments(self._own), afresh=True)
        return drawing

    def ask(
        self, method: str, requests: Mapping[Any, Sequence[object]], afresh: bool = False
    ) -> dict[int, Any]:
        with self._naming_users_files():
            return self.copies.ask(method, requests, afresh)

    def pass_on_warnings(self) -> None:
        self.notices.from_sumo(map(self._in_users_terms, self.copies.warnings()))

    def close(self) -> None:
        with self._resources:
            self.pass_on_warnings()

    def _tell(self, ignored: Sequence[str]) -> None:
        demand = self.contents.demand(self.survey, self.seconds)
        read = summary(self.survey, self.lights, self.seconds, demand)
        for text in (read, *left_out(ignored, self._steered)):
            self.notices.say(text, logging.INFO)
        for text in cautions(self._steered, demand):
            self.notices.say(text)

    def _in_users_terms(self, message: str) -> str:
        return self._steered.in_users_terms(self._own.in_users_terms(message))

    @contextmanager
    def _naming_users_files(self) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            raise UserError(self._in_users_terms(str(error))) from None

    def _ask(self, method: str, *arguments: object, afresh: bool = False) -> Any:
        try:
            with self._naming_users_files():
                return self.copies.ask_first(method, *arguments, afresh=afresh)
        except SumoFailure as failure:
            raise UserError(
                f"{failure} while it loaded the scenario. Try the files in SUMO itself, or raise "
                "simulator.timeout_seconds if they are large."
            ) from failure


def _arguments(bundle: Bundle) -> list[str]:
    return [
        f"--configuration-file={bundle.folder / CONFIG_NAME}",
        f"--device.ssm.file={NOWHERE}",  # A vehicle type can ask for it, and it would write here.
        "--time-to-teleport=-1",  # or a starved street's cars jump the light
    ]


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
            lights[name] = [
                Green(phase, in_whole_steps(change, survey.step_seconds))
                for phase, change in greens
            ]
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
