"""The rules that bind every controller of a network's lights."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from orchestrator import UserError
from orchestrator_traffic.lights.control.programs import (
    Green,
    Phase,
    in_whole_steps,
    place_of,
)
from orchestrator_traffic.lights.control.transitions import safe_change, yellow_only
from orchestrator_traffic.lights.network.messages import Light, Survey
from orchestrator_traffic.lights.network.settings import NetworkSettings
from orchestrator_traffic.simulation.arrays import Flags, Floats, Ints
from orchestrator_traffic.simulation.signals import Signals, Timings


class NetworkSignals(Signals):
    """Each `[scene, light]` goes to the green that its action names, by a safe change.

    In a cycle the action is 0 to hold and 1 to go on. Otherwise it is the number of a green.
    """

    def __init__(
        self, task: NetworkSettings, copies: int, survey: Survey, greens: Mapping[str, list[Green]]
    ) -> None:
        self.is_cyclic, self._seconds = task.phases == "cycle", task.decision_seconds
        self.actions = 2 if self.is_cyclic else task.max_greens
        self.lights = {name: _light(task, survey, name, own) for name, own in greens.items()}
        counts = np.array([len(own) for own in greens.values()])
        self.changes = np.zeros((len(counts), counts.max(), counts.max()))
        """Seconds for each `[light, from, to]`."""
        for number, light in enumerate(self.lights.values()):
            for (start, end), change in light.changes.items():
                self.changes[number, start, end] = sum(step.seconds for step in change)
        super().__init__(copies, _timings(task, list(greens.values()), self.changes))
        self.origin = np.zeros_like(self.phase)
        """The green before `phase`."""
        self.red_for = np.zeros((*self.phase.shape, counts.max()))
        """Seconds since each green was on."""
        self._start = np.zeros((2, len(counts)))
        if survey.on_the_road:  # Vehicles of a saved state must not see a light jump.
            places = [place_of(own, survey.junctions[name].shown) for name, own in greens.items()]
            self._start = np.array(places).T

    def restart(self, scenes: Any) -> None:
        self.phase[scenes], self.age[scenes] = self._start
        self.origin[scenes] = (self.phase[scenes] - 1) % self.timings.counts
        self.red_for[scenes] = 0.0

    def masks(self) -> Flags:
        """`[scene, light, action]`: those that the light would follow."""
        actions, (free, overdue) = np.arange(self.actions), self._limits()
        holds = actions == (0 if self.is_cyclic else self.phase[..., None])
        others = free[..., None] & (actions < self.timings.counts[:, None])
        return np.where(holds, ~overdue[..., None], others)

    def follow(self, actions: Ints) -> Flags:
        """Begin the changes that are wanted and allowed, or overdue. Gives their lights."""
        counts, (free, overdue) = self.timings.counts, self._limits()
        following = (self.phase + 1) % counts
        if self.is_cyclic:
            wanted = np.where(actions != 0, following, self.phase)
        else:
            wanted = np.where(actions < counts, actions, self.phase)
        wanted = np.where(overdue & (wanted == self.phase), following, wanted)
        changing = free & (wanted != self.phase)
        self.age[changing] = -self.changes[self._lights, self.phase, wanted][changing]
        self.origin[changing], self.phase[changing] = self.phase[changing], wanted[changing]
        return np.asarray(changing)

    def wait(self) -> None:
        """Advance the lights' clocks to the next decision."""
        self.age += self._seconds
        self.red_for += self._seconds
        self.red_for[np.arange(len(self.phase))[:, None], self._lights, self.phase] = 0.0

    def _limits(self) -> tuple[Flags, Flags]:
        """Which lights may end their green, and which must."""
        free, longest = self.free, self.timings.longest[self._lights, self.phase]
        return free, free & (self.age + self._seconds > longest)


def _light(task: NetworkSettings, survey: Survey, name: str, greens: Sequence[Green]) -> Light:
    if task.phases == "any" and len(greens) > task.max_greens:
        raise UserError(
            f"The light '{name}' has {len(greens)} greens, and env.max_greens is "
            f"{task.max_greens}. Raise it, or use env.phases=cycle."
        )
    states, crossings = [x.phase.state for x in greens], survey.junctions[name].crossings

    def change(start: int, end: int) -> list[Phase]:
        if task.clearance == "yellow_only":
            return yellow_only(states[start], states[end], task.yellow_seconds, crossings)
        return safe_change(greens, start, end, task.yellow_seconds, crossings)

    steps = range(1, len(greens) if task.phases == "any" else 2)
    pairs = [
        (start, (start + step) % len(greens)) for start in range(len(greens)) for step in steps
    ]
    return Light(states, {x: in_whole_steps(change(*x), survey.step_seconds) for x in pairs})


def _timings(task: NetworkSettings, lights: Sequence[Sequence[Green]], changes: Floats) -> Timings:
    seconds = np.zeros((3, *changes.shape[:2]))
    for light, greens in enumerate(lights):
        for index, (phase, _) in enumerate(greens):
            change = changes[light, index, (index + 1) % len(greens)]
            seconds[:, light, index] = (*green_limits(task, phase), change)
    return Timings(np.array([len(greens) for greens in lights]), *seconds)


def green_limits(task: NetworkSettings, phase: Phase) -> tuple[float, float]:
    own = phase.limits if task.clearance == "own" else None
    shortest, longest = own or (0, task.max_green_seconds)
    return max(shortest, task.min_green_seconds), min(longest, task.max_green_seconds)
