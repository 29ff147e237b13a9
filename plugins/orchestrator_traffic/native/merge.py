"""The merge, compiled. A vehicle that crosses the ramp's stop line is on the highway from then."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from orchestrator_traffic.native.following import NO_LEADER, idm, next_speed
from orchestrator_traffic.native.junction import MARGIN_SECONDS, passage, stopping
from orchestrator_traffic.native.road import NativeRoad
from orchestrator_traffic.simulation import road_layouts as at
from orchestrator_traffic.simulation import roads
from orchestrator_traffic.simulation.arrays import Floats, Ints
from orchestrator_traffic.simulation.driver import LENGTH, Driver
from orchestrator_traffic.simulation.jit import inlined, kernel
from orchestrator_traffic.simulation.recording import Recording
from orchestrator_traffic.simulation.road_layouts import HIGHWAY, MERGE_LINE, RAMP
from orchestrator_traffic.simulation.roads import Demand, RoadScene, RoadTraffic

_VEHICLE = np.dtype(
    [
        *((name, np.float64) for name in ("x", "v", "top_speed", "due", "command", "waited")),
        ("number", np.int32),
        ("automated", np.bool_),
        ("is_steered", np.bool_),
        ("entry", np.int8),
    ],
    align=True,
)
_HALTED = 0.1
Vehicles = NDArray[Any]


class NativeMerge(NativeRoad):
    saved: ClassVar = NativeRoad.saved | {
        key: f"_{key}" for key in ("lanes_of", "coming", "entered", "due")
    }

    def __init__(self, scene: RoadScene, copies: int) -> None:
        super().__init__(scene, copies)
        self._lanes_of = np.zeros(self.traffic.position.shape, _VEHICLE)
        self._coming = np.zeros((copies, 2, 0), _VEHICLE)
        self._entered, self._due = np.zeros((2, copies, 2), np.int64)

    def _place(self, row: int, plan: Demand) -> None:
        if (short := np.bincount(plan.lane, minlength=2).max() + 1 - self._coming.shape[2]) > 0:
            self._coming = np.concatenate(
                [self._coming, np.zeros((len(self.steps), 2, short), _VEHICLE)], axis=2
            )
        self.traffic.count[row] = self._entered[row] = self._due[row] = 0
        for lane, coming in enumerate(self._coming[row]):
            numbers = np.flatnonzero(plan.lane == lane)
            coming["due"], coming["entry"] = 1e18, lane
            coming["x"] = at.MERGE_STARTS[lane] + LENGTH + 0.1
            coming["v"] = at.MERGE_ENTRY_SPEEDS[lane]
            coming["number"][: len(numbers)] = numbers
            for name in ("due", "automated", "top_speed"):
                coming[name][: len(numbers)] = getattr(plan, name)[numbers]

    def _command(self, rows: Ints, actions: Floats | None) -> None:
        if actions is not None:
            _command(self._lanes_of, self.traffic.count, rows, actions)

    def _drive(self, rows: Ints, steps: int) -> None:
        rules = self.rules
        _drive(
            *(self.traffic, self._lanes_of, self._coming, self._entered, self._due, self.steps),
            *(rows, steps, rules.step, rules.human, rules.is_guarded),
        )

    def _lanes(self) -> list[Floats]:
        ramp = [at.MERGE_STARTS[RAMP], MERGE_LINE + at.MERGE_JUNCTION / 2]
        return [at.merge_points([0, at.MERGE_END], HIGHWAY), at.merge_points(ramp, RAMP)]

    def _capture(self, recording: Recording, is_controlled: bool) -> None:
        is_filled = np.arange(at.MERGE_PLACES) < self.traffic.count[0, :, None]
        seen, lane = self._lanes_of[0][is_filled], np.nonzero(is_filled)[0]
        (x, y), along = at.merge_points(seen["x"], lane).T, np.where(lane, np.nan, seen["x"])
        recording.add(seen["number"], seen["automated"] & is_controlled, x, y, seen["v"], along)


@kernel
def _command(lanes: Vehicles, count: Ints, rows: Ints, actions: Floats) -> None:
    for row in rows:
        slot = 0
        for vehicle in lanes[row, HIGHWAY, : count[row, HIGHWAY]]:
            if vehicle.automated and slot < actions.shape[1]:
                vehicle.command, vehicle.is_steered = actions[row, slot], True
                slot += 1


@inlined
def _own(driver: Driver, top_speed: float) -> Driver:
    _, headway, acceleration, braking, standstill_gap = driver
    return Driver(top_speed, headway, acceleration, braking, standstill_gap)


@inlined
def _may_enter(me: Any, highway: Vehicles, human: Driver) -> bool:
    """Each driver on the highway must come late enough, or be able to brake as `me` expects."""
    arrival, departure = passage(me.v, MERGE_LINE - me.x, at.MERGE_JUNCTION, human)
    impatience = min(1.0, at.IMPATIENCE + me.waited / at.IMPATIENCE_SECONDS)
    for foe in highway:
        distance = MERGE_LINE - foe.x
        if distance < 0:
            continue
        comes, _ = passage(foe.v, distance, at.MERGE_JUNCTION, _own(human, foe.top_speed))
        if comes > departure + MARGIN_SECONDS:
            return True
        pace = distance / (comes + 1e-3)
        if pace * pace > 2 * impatience * human.braking * (distance - pace * arrival):
            return False
    return True


@inlined
def _choose_speeds(
    lanes: Vehicles, count: Ints, new: Floats, step: float, human: Driver, is_guarded: bool
) -> None:
    highway = lanes[HIGHWAY, : count[HIGHWAY]]
    for lane in (HIGHWAY, RAMP):
        ahead, ahead_speed = NO_LEADER, 0.0
        if lane == RAMP:
            for other in highway:
                if other.x > MERGE_LINE:
                    ahead, ahead_speed = other.x, other.v
        for i in range(count[lane]):
            me = lanes[lane, i]
            driver = _own(human, me.top_speed)
            wanted = idm(me.v, ahead - me.x - LENGTH, ahead_speed, driver)
            if me.is_steered:
                wanted = min(wanted, me.command) if is_guarded else me.command
            distance = MERGE_LINE - me.x
            if lane == RAMP and (distance > at.RAMP_VIEW or not _may_enter(me, highway, human)):
                wanted = min(wanted, stopping(me.v, distance - 0.1, driver, step))
            new[lane, i] = min(next_speed(me.v, wanted, step), human.top_speed)
            ahead, ahead_speed = me.x, me.v


@inlined
def _remove_first(lanes: Vehicles, count: Ints, lane: int) -> None:
    count[lane] -= 1
    for i in range(count[lane]):
        lanes[lane, i] = lanes[lane, i + 1]


@inlined
def _change_over(lanes: Vehicles, count: Ints, totals: Floats, now: float) -> None:
    """Remove the vehicles at the highway's end, and move the ramp's first on to the highway."""
    while count[HIGHWAY] and lanes[HIGHWAY, 0].x > at.MERGE_END - 0.1:
        totals[roads.ARRIVED] += 1
        totals[roads.TRIP_SECONDS] += now - lanes[HIGHWAY, 0].due
        _remove_first(lanes, count, HIGHWAY)
    if count[RAMP] and lanes[RAMP, 0].x > MERGE_LINE and count[HIGHWAY] < at.MERGE_PLACES:
        place = count[HIGHWAY]
        while place and lanes[HIGHWAY, place - 1].x < lanes[RAMP, 0].x:
            lanes[HIGHWAY, place] = lanes[HIGHWAY, place - 1]
            place -= 1
        lanes[HIGHWAY, place] = lanes[RAMP, 0]
        count[HIGHWAY] += 1
        totals[roads.MERGED] += 1
        _remove_first(lanes, count, RAMP)


@inlined
def _has_room(me: Any, lane: Vehicles, human: Driver) -> bool:
    if len(lane) in (0, at.MERGE_PLACES):
        return len(lane) == 0
    closing = (me.v - lane[-1].v) / (2 * np.sqrt(human.acceleration * human.braking))
    needed = human.standstill_gap + max(0.0, me.v * (human.headway + closing))
    return bool(lane[-1].x - me.x - LENGTH >= needed)


@inlined
def _touch(leader: Any, me: Any) -> bool:
    """Whether the two collide. Up to the junction's middle, the two roads run side by side."""
    is_beside = leader.entry != me.entry and me.x < MERGE_LINE + at.MERGE_JUNCTION / 2
    return bool(leader.x - me.x < LENGTH and not is_beside)


@kernel
def _drive(
    traffic: RoadTraffic,
    all_lanes: Vehicles,
    coming: Vehicles,
    entered: Ints,
    due: Ints,
    clocks: Ints,
    rows: Ints,
    steps: int,
    step: float,
    human: Driver,
    is_guarded: bool,
) -> None:
    new = np.empty((2, at.MERGE_PLACES))
    counts, position, speed, automated, all_totals = traffic
    for row in rows:
        lanes, count, totals = all_lanes[row], counts[row], all_totals[row]
        for _ in range(steps):
            if totals[roads.COLLISIONS]:
                break
            now = clocks[row] * step
            clocks[row] += 1
            _choose_speeds(lanes, count, new, step, human, is_guarded)
            for lane in (HIGHWAY, RAMP):
                for i in range(count[lane]):
                    me = lanes[lane, i]
                    me.v = new[lane, i]
                    me.x += me.v * step
                    me.waited = me.waited + step if me.v <= _HALTED else 0.0
            _change_over(lanes, count, totals, now)
            for lane in (HIGHWAY, RAMP):
                while coming[row, lane, due[row, lane]].due <= now:
                    due[row, lane] += 1
                    totals[roads.DUE] += 1
                first = coming[row, lane, entered[row, lane]]
                if first.due <= now and _has_room(first, lanes[lane, : count[lane]], human):
                    lanes[lane, count[lane]] = first
                    count[lane] += 1
                    entered[row, lane] += 1
                totals[roads.ENTRY_SECONDS] += (due[row, lane] - entered[row, lane]) * step
                totals[roads.ROAD_SECONDS] += count[lane] * step
                for i in range(count[lane]):
                    totals[roads.METRES] += lanes[lane, i].v * step
                    if i and _touch(lanes[lane, i - 1], lanes[lane, i]):
                        totals[roads.COLLISIONS] = 1
        for lane in (HIGHWAY, RAMP):
            for i in range(count[lane]):
                me = lanes[lane, i]
                position[row, lane, i], speed[row, lane, i] = me.x, me.v
                automated[row, lane, i] = me.automated
