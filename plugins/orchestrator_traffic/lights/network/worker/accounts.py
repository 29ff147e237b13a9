"""What the vehicles lose: step by step for the reward, and in all from SUMO's own list of trips."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from libsumo import simulation, vehicle, vehicletype

from orchestrator_traffic.lights.network.messages import TOTALS
from orchestrator_traffic.simulation.arrays import Floats

_BUSES = {"bus", "coach", "tram"}


def trip_options(trips: Path) -> list[str]:
    return [f"--tripinfo-output={trips}", "--tripinfo-output.write-unfinished", "--precision=4"]


class Accounts:
    """Make it after `load`. Call `follow` whenever SUMO has moved on, and `settle` at decisions."""

    def __init__(self, lights: int, is_scaled: bool) -> None:
        self._lights, self._is_scaled, self._begin = lights, is_scaled, simulation.getTime()
        self._takes_any_route = simulation.getOption("ignore-route-errors") != "false"
        self._totals = dict.fromkeys(TOTALS, 0.0)
        present = vehicle.getIDList()  # A saved state brings them, with what they have done.
        self._totals["metres"] -= sum(map(vehicle.getDistance, present))
        self._lost = {name: vehicle.getTimeLoss(name) for name in present}
        self._late: dict[str, float] = {}
        """How long each vehicle that cannot enter has waited."""
        self._expected = set(vehicle.getLoadedIDList()).difference(present)
        """The vehicles that SUMO has read, and that have not been on the road yet."""
        self._departed: list[str] = []
        self._arrived: list[str] = []
        self._charged: dict[str, int] = {}
        """The light that a vehicle is heading for, or else the last that it passed."""

    def follow(self) -> None:
        if loaded := simulation.getLoadedIDList():
            kept = set(vehicle.getLoadedIDList()) if self._is_scaled else None
            self._expected.update(loaded if kept is None else kept.intersection(loaded))
        self._departed += simulation.getDepartedIDList()
        self._arrived += simulation.getArrivedIDList()

    def settle(self, names: Sequence[str], heading_for: Mapping[str, int]) -> Floats:
        """The seconds lost at each light since the last call, and last those lost elsewhere."""
        lost, charged, before = [0.0] * (self._lights + 1), self._charged, self._lost
        for name in self._departed:
            lost[-1] += vehicle.getDepartDelay(name) - self._late.pop(name, 0.0)
            charged[name] = heading_for.get(name, -1)
            if self._takes_any_route and name not in self._arrived:
                self._totals["stranded"] += not vehicle.isRouteValid(name)
        for name in simulation.getPendingVehicles():
            late = vehicle.getDepartDelay(name)
            lost[-1] += late - self._late.get(name, 0.0)
            self._late[name] = late
        ended = [name for name in self._arrived if name in before or name in charged]
        for name in (*names, *ended):
            so_far = vehicle.getTimeLoss(name)
            lost[charged.get(name, -1)] += so_far - before.get(name, 0.0)
            before[name] = so_far
        charged.update(heading_for)
        self._expected.difference_update(self._departed)
        self._departed, self._arrived = [], []
        self._totals["lost_s"] += sum(lost)
        return np.array(lost)

    def close(self) -> None:
        """Read the totals that need a running simulation. Call it before SUMO is closed."""
        totals, self._end = self._totals, simulation.getTime()
        kinds = vehicletype.getIDList()
        self._buses = {kind for kind in kinds if vehicletype.getVehicleClass(kind) in _BUSES}
        for name in simulation.getPendingVehicles():
            totals["vehicles"] += 1
            if vehicle.getTypeID(name) in self._buses:
                totals["buses"] += 1
                totals["bus_lost_s"] += vehicle.getDepartDelay(name)
        totals["dropped"] += len(self._expected.difference(vehicle.getLoadedIDList()))
        totals["collisions"] = float(simulation.getParameter("", "stats.safety.collisions"))
        totals["teleports"] = float(simulation.getParameter("", "stats.teleports.total"))

    def totals(self, trips: Path) -> dict[str, float]:
        totals, root = self._totals, ElementTree.parse(trips).getroot()
        for trip in root.iterfind("tripinfo"):
            self._add(trip.attrib)
        for emissions in root.iterfind("tripinfo/emissions"):
            totals["fuel_g"] += float(emissions.attrib["fuel_abs"]) / 1000
            totals["co2_g"] += float(emissions.attrib["CO2_abs"]) / 1000
        for person in root.iterfind("personinfo[walk]"):
            if float(person.attrib["depart"]) >= 0:
                waits = (float(walk.get("waitingTime", 0)) for walk in person.iterfind("walk"))
                totals["pedestrians"] += 1
                totals["pedestrian_waited_s"] += sum(max(wait, 0.0) for wait in waits)
        return totals

    def _add(self, trip: Mapping[str, str]) -> None:
        totals, late = self._totals, float(trip["departDelay"])
        depart, arrival = float(trip["depart"]), float(trip["arrival"])
        totals["vehicles"] += 1
        totals["metres"] += max(float(trip["routeLength"]), 0.0)
        totals["driven_s"] += (self._end if arrival < 0 else arrival) - max(depart, self._begin)
        if arrival >= 0 and trip.get("vaporized") in ("calibrator", "vaporizer"):
            totals["dropped"] += 1
        elif arrival >= 0:
            totals["arrived"] += 1
            totals["trips_s"] += arrival - depart + late
        if trip["vType"].partition("@")[0] in self._buses:
            totals["buses"] += 1
            totals["bus_lost_s"] += float(trip["timeLoss"]) + late
            totals["bus_waited_s"] += float(trip["waitingTime"])
