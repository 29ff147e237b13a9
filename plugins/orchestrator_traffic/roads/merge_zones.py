"""The merge with actions that keep their meaning, however many vehicles are automated."""

from typing import Any, ClassVar

import numpy as np

from orchestrator_traffic.roads.highways import Merge, filled_places
from orchestrator_traffic.simulation import road_layouts as at
from orchestrator_traffic.simulation.arrays import Floats
from orchestrator_traffic.simulation.driver import LENGTH, SUMO_DRIVER
from orchestrator_traffic.simulation.roads import RoadTraffic

_FAR_M, _QUEUE = 200.0, 10
_MOST_ACCELERATION = 1.5


class MergeZones(Merge):
    """The highway before the ramp is cut into zones. In each, the automated vehicle with the
    longest gap ahead is steered, and all others drive as humans do.

    Observation: for each zone whether it has such a vehicle, that one's place in the zone, its
    speed, gap and leader's speed, and the zone's vehicles and their mean speed. Then the vehicles
    on the ramp, those that stand there, and the place of the first.
    Action: for each zone, 0 or more to drive as a human, and down to -1 for an acceleration from
    1.5 down to -1.5 m/s^2.
    """

    saved: ClassVar = {"steered": "_steered"}

    def __init__(self, zones: int, copies: int, *settings: Any) -> None:
        super().__init__(zones, *settings)
        self.observation_bounds = [0] * (7 * zones + 3), [1] * (7 * zones + 3)
        self.action_bounds = [-1] * zones, [1] * zones
        self._steered = np.full((copies, zones), -1)
        """Each zone's vehicle, by its rank among the automated ones."""

    def controls(self, actions: Floats) -> Floats:
        # The safe speed caps a vehicle at what a human would do, so full throttle drives like one.
        controls = np.full((len(actions), at.MERGE_PLACES), SUMO_DRIVER.acceleration)
        row, zone = np.nonzero((self._steered >= 0) & (actions < 0))
        controls[row, self._steered[row, zone]] = _MOST_ACCELERATION * (1 + 2 * actions[row, zone])
        return controls

    def observe(self, traffic: RoadTraffic, gained: Floats) -> Floats:
        zones = self._steered.shape[1]
        used, is_filled = filled_places(traffic)
        x, v = traffic.position[:, at.HIGHWAY, used], traffic.speed[:, at.HIGHWAY, used]
        fleet = traffic.automated[:, at.HIGHWAY, used] & is_filled[:, at.HIGHWAY]
        rows, gap, lead = (
            np.arange(len(x)),
            np.full(x.shape, _FAR_M),
            np.full(x.shape, at.SPEED_LIMIT),
        )
        gap[:, 1:], lead[:, 1:] = x[:, :-1] - x[:, 1:] - LENGTH, v[:, :-1]
        along, ranks = x * zones / at.MERGE_LINE, fleet.cumsum(1) - 1
        own = np.stack(
            [fleet, along % 1, v / at.SPEED_LIMIT, gap / _FAR_M, lead / at.SPEED_LIMIT], 2
        )
        seen = []
        for zone in range(zones):
            inside = is_filled[:, at.HIGHWAY] & (along.astype(int) == zone)
            place = np.where(inside & fleet, gap, -np.inf).argmax(1)
            has_one, count = (inside & fleet)[rows, place], inside.sum(1)
            self._steered[:, zone] = np.where(has_one, ranks[rows, place], -1)
            pace = (v * inside).sum(1) / np.maximum(count, 1) / at.SPEED_LIMIT
            seen += [own[rows, place] * has_one[:, None], count * zones / at.MERGE_PLACES, pace]
        on_ramp = traffic.count[:, at.RAMP]
        standing = ((traffic.speed[:, at.RAMP, used] < 1) & is_filled[:, at.RAMP]).sum(1)
        first = (traffic.position[:, at.RAMP, 0] - at.MERGE_STARTS[at.RAMP]) / at.RAMP_LENGTH
        return np.column_stack([*seen, on_ramp / _QUEUE, standing / _QUEUE, first * (on_ramp > 0)])
