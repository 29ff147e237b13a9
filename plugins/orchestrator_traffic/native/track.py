"""The closed tracks, compiled: the ring, and the figure eight with its crossing."""

from typing import ClassVar

import numpy as np

from orchestrator_traffic.native.following import idm, next_speed
from orchestrator_traffic.native.junction import MARGIN_SECONDS, passage, stopping
from orchestrator_traffic.native.road import NativeRoad
from orchestrator_traffic.simulation import road_layouts as at
from orchestrator_traffic.simulation import roads
from orchestrator_traffic.simulation.arrays import Floats, Ints
from orchestrator_traffic.simulation.driver import LENGTH, Driver
from orchestrator_traffic.simulation.jit import inlined, kernel
from orchestrator_traffic.simulation.recording import Recording
from orchestrator_traffic.simulation.roads import Lap, RoadScene

_noise_place = inlined(roads.noise_place)
_WIDTH = 1.8
_CONFLICT = (at.CROSSING - _WIDTH) / 2
"""From a stop line to the side of a vehicle that is crossing."""
_FREE = 1e6


class NativeTrack(NativeRoad):
    saved: ClassVar = NativeRoad.saved | {key: f"_{key}" for key in ("seeds", "lengths", "fleet")}

    def __init__(self, scene: RoadScene, copies: int) -> None:
        super().__init__(scene, copies)
        self._has_crossing = scene.name == "figure_eight"
        self._seeds, self._lengths = np.zeros(copies, np.int64), np.ones(copies)
        self._fleet = np.zeros(0, np.int64)

    def _place(self, row: int, plan: Lap) -> None:
        traffic = self.traffic
        self._seeds[row], self._lengths[row] = plan.seed, plan.length
        traffic.count[row], traffic.speed[row] = len(plan.position), 0
        traffic.position[row], traffic.automated[row] = plan.position, plan.automated
        self._fleet = np.flatnonzero(plan.automated)

    def _command(self, rows: Ints, actions: Floats | None) -> None:
        self._actions = np.empty((len(self.steps), 0)) if actions is None else actions

    def _drive(self, rows: Ints, steps: int) -> None:
        traffic, rules = self.traffic, self.rules
        _drive(
            *(traffic.position, traffic.speed, traffic.totals, self.steps, self._seeds),
            *(self._lengths, rows, self._fleet[: self._actions.shape[1]], self._actions, steps),
            *(rules.step, rules.human, rules.guard, rules.is_guarded, rules.noise),
            *(roads.noise_table(), self._has_crossing),
        )

    def _points(self, along: Floats) -> Floats:
        if self._has_crossing:
            return at.eight_points(along)
        return at.ring_points(along, self._lengths[0])

    def _lanes(self) -> list[Floats]:
        return [self._points(np.linspace(0, self._lengths[0], 200))]

    def _capture(self, recording: Recording, is_controlled: bool) -> None:
        along = self.traffic.position[0, 0] % self._lengths[0]
        automated, (x, y) = self.traffic.automated[0, 0] & is_controlled, self._points(along).T
        recording.add(np.arange(len(along)), automated, x, y, self.traffic.speed[0, 0], along)


@inlined
def _to_line(position: float, line: float) -> float:
    """Negative from the line until the vehicle's rear has left the crossing."""
    ahead = line - position + at.CROSSING + LENGTH
    return ahead - at.EIGHT_LENGTH * np.floor(ahead / at.EIGHT_LENGTH) - at.CROSSING - LENGTH  # type: ignore[no-any-return]


@inlined
def _give_way(
    x: Floats,
    v: Floats,
    fleet: Ints,
    human: Driver,
    guard: Driver,
    step: float,
    limits: Floats,
    notes: Floats,
) -> bool:
    """Fills in the most that each may accelerate. Returns whether two have met in the crossing."""
    count = len(x)
    major, minor = notes[0], notes[1]
    arrival, departure, is_automated = notes[2], notes[3], notes[4]
    is_automated[:] = 0
    for i in fleet:
        is_automated[i] = 1
    # For each road, how far past its line the foremost vehicle in the crossing is.
    depth = notes[5, :2]
    depth[:] = 0
    for i in range(count):
        major[i], minor[i] = _to_line(x[i], at.MAJOR_LINE), _to_line(x[i], at.MINOR_LINE)
        distance, side = min(major[i], minor[i]), int(minor[i] < major[i])
        if -_CONFLICT - _WIDTH - LENGTH < distance < 0:
            depth[side] = max(depth[side], -distance)
        elif 0 <= distance <= at.EIGHT_VIEW:
            driver = guard if is_automated[i] else human
            arrival[i], departure[i] = passage(v[i], distance, at.CROSSING, driver)
    for i in range(count):
        distance, side = min(major[i], minor[i]), int(minor[i] < major[i])
        driver = guard if is_automated[i] else human
        limits[i] = _FREE
        if not -_CONFLICT < distance <= at.EIGHT_VIEW:
            continue
        is_near = distance < v[i] * (1 + v[i] / (2 * driver.braking)) + LENGTH
        if is_near and depth[1 - side] > max(-distance, 0.0):
            limits[i] = stopping(v[i], distance + _CONFLICT - driver.standstill_gap, driver, step)
        for foe in range(count if side and distance >= 0 else 0):
            if (
                0 <= major[foe] <= at.EIGHT_VIEW
                and departure[foe] >= arrival[i]
                and arrival[foe] <= departure[i] + MARGIN_SECONDS
            ):
                limits[i] = stopping(v[i], distance - 0.1, driver, step)
                break
    return bool(min(depth[0], depth[1]) > _CONFLICT)


@kernel
def _drive(
    position: Floats,
    speed: Floats,
    totals: Floats,
    clocks: Ints,
    seeds: Ints,
    lengths: Floats,
    rows: Ints,
    fleet: Ints,
    actions: Floats,
    steps: int,
    step: float,
    human: Driver,
    guard: Driver,
    is_guarded: bool,
    noise: float,
    table: Floats,
    has_crossing: bool,
) -> None:
    count, kick = position.shape[2], noise * step**1.5
    # Place 0 holds the last vehicle a lap ahead, so that one loop with no branch serves all.
    x, v, new = np.empty(count + 1), np.empty(count + 1), np.empty(count)
    limits, notes = np.full(count, _FREE), np.zeros((6, count))
    for row in rows:
        for i in range(count):
            x[i + 1], v[i + 1] = position[row, 0, i], speed[row, 0, i]
        for _ in range(steps):
            if totals[row, roads.COLLISIONS]:
                break
            x[0], v[0] = x[count] + lengths[row], v[count]
            has_met = has_crossing and _give_way(
                x[1:], v[1:], fleet, human, guard, step, limits, notes
            )
            for i in range(count):
                wanted = idm(v[i + 1], x[i] - x[i + 1] - LENGTH, v[i], human)
                new[i] = next_speed(v[i + 1], min(wanted, limits[i]), step)
            for slot, i in enumerate(fleet):
                wanted = actions[row, slot]
                if is_guarded:
                    safe = idm(v[i + 1], x[i] - x[i + 1] - LENGTH, v[i], guard)
                    wanted = min(wanted, safe, limits[i])
                new[i] = min(next_speed(v[i + 1], wanted, step), guard.top_speed)
            clocks[row] += 1
            kicks = table[_noise_place(seeds[row], clocks[row]) :]
            for i in range(count):
                x[i + 1] += new[i] * step
                v[i + 1] = max(0.0, new[i] + kick * kicks[i])
            for i in fleet:
                v[i + 1] = new[i]
            x[0], overlaps = x[count] + lengths[row], 0
            for i in range(count):
                overlaps += x[i] - x[i + 1] < LENGTH
            totals[row, roads.COLLISIONS] = has_met or overlaps > 0
            totals[row, roads.ROAD_SECONDS] += count * step
        metres = 0.0
        for i in range(count):
            metres += x[i + 1] - position[row, 0, i]
            position[row, 0, i], speed[row, 0, i] = x[i + 1], v[i + 1]
        totals[row, roads.METRES] += metres
