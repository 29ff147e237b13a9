"""Who enters the grid, and what each second costs, whichever simulator moved the vehicles.

A stop is paid for after the light, while the vehicle gains speed again. Rewards charge that bill at
the moment of braking, to whoever caused it. This is potential-based shaping (Ng et al., 1999), and
the metrics leave it out.
"""

import math
from typing import NamedTuple

import numpy as np

from orchestrator_traffic.native.grid import block_of
from orchestrator_traffic.simulation.arrays import Floats, Ints
from orchestrator_traffic.simulation.driver import LENGTH
from orchestrator_traffic.simulation.grid_layout import DRIVER, GridTraffic, Streets
from orchestrator_traffic.simulation.jit import inlined, kernel

TOTALS = ("lost_s", "driven_s", "metres", "fuel_estimate_g", "trips_s", "vehicles")
LOST_S, DRIVEN_S, METRES, FUEL_G, TRIPS_S, DUE = range(6)
"""The columns of `GridAccounts.totals`."""
_ARRIVAL_M = 0.1
"""SUMO takes a vehicle off the road this far before the end."""
_PLATOON_M = 150.0
"""A vehicle further than this behind another does not follow it."""


class GridAccounts(NamedTuple):
    totals: Floats
    """`[scene, column]`, over the episode so far."""
    due: Ints
    """`[scene, corridor]`: how many vehicles have reached the entry."""
    by_light: Floats
    """`[scene, light]`: the cost on its approaches in this step, in seconds."""
    by_vehicle: Floats
    """`[scene, corridor, number]`: a connected vehicle's and its followers' cost in this step."""


def empty_accounts(traffic: GridTraffic, lights: int) -> GridAccounts:
    copies = len(traffic.clock)
    return GridAccounts(
        np.zeros((copies, len(TOTALS))),
        np.zeros_like(traffic.left),
        np.zeros((copies, lights)),
        np.zeros(traffic.speed.shape),
    )


@inlined
def _fuel_rate(speed: float, acceleration: float) -> float:
    """Grams a second, fitted to SUMO's default car (HBEFA 4, petrol, Euro 4), with no cut-off."""
    cruising = 0.4931 + speed * (0.005054 + 3.887e-5 * speed * speed)
    return max(0.0, cruising + acceleration * (0.2253 + speed * (0.04296 + 0.001113 * speed)))


@inlined
def _coasts(speed: float, acceleration: float) -> bool:
    """Whether SUMO cuts the fuel off. Rewards ignore it, or they would favour a jerky throttle."""
    return speed > 0.5 and acceleration < -0.108 - 0.013 * speed


@inlined
def _fuel_to_reach(speed: float) -> float:
    return speed * (0.2253 + speed * (0.04296 / 2 + speed * (0.001113 / 3)))


@inlined
def _seconds_to_recover(speed: float) -> float:
    """What a human loses on a free road from this speed up to the top: a fit to the integral."""
    short = 1 - speed * (1 / DRIVER.top_speed)
    return DRIVER.top_speed / DRIVER.acceleration * short * (0.25 + short * (0.19 + 0.126 * short))


@kernel
def admit(traffic: GridTraffic) -> None:
    """The next vehicle that is due enters if there is room, as fast as the gap allows."""
    twice_root = 2 * math.sqrt(DRIVER.acceleration * DRIVER.braking)
    positions, speeds, throttle = traffic.position, traffic.speed, traffic.throttle
    left, entered, entering = traffic.left, traffic.entered, traffic.entering
    due, clock, running = traffic.due, traffic.clock, traffic.running
    for scene in range(len(clock)):
        for corridor in range(left.shape[1]):
            number, speed = entered[scene, corridor], DRIVER.top_speed
            enters = running[scene] and due[scene, corridor, number] <= clock[scene]
            if enters and number > left[scene, corridor]:
                ahead = speeds[scene, corridor, number - 1]
                room = positions[scene, corridor, number - 1] - 2 * LENGTH
                room -= DRIVER.standstill_gap
                enters = room >= 0
                # The speed at which the driver wants the very gap that there will be.
                half = (twice_root * DRIVER.headway - ahead) / 2
                fitting = math.sqrt(half * half + twice_root * max(0.0, room + ahead)) - half
                speed = min(speed, fitting)
            entering[scene, corridor] = enters
            if enters:
                positions[scene, corridor, number] = LENGTH
                speeds[scene, corridor, number] = speed
                throttle[scene, corridor, number] = DRIVER.acceleration


@kernel
def tally(
    traffic: GridTraffic, streets: Streets, accounts: GridAccounts, fuel_weight: float, end: int
) -> None:
    """Count the second that has just been simulated."""
    size, top = streets.lights.shape[1], DRIVER.top_speed
    grams_a_metre = _fuel_rate(top, 0.0) / top
    positions, speeds, last_speed = traffic.position, traffic.speed, traffic.last_speed
    left, entered, entering = traffic.left, traffic.entered, traffic.entering
    due, clock, running, connected = traffic.due, traffic.clock, traffic.running, traffic.connected
    totals, come, lights = accounts.totals, accounts.due, streets.lights
    by_light, by_vehicle = accounts.by_light, accounts.by_vehicle
    for scene in range(len(clock)):
        if not running[scene]:
            continue
        now = clock[scene]
        lost_s = driven_s = metres = fuel_g = 0.0
        for corridor in range(4 * size):
            first, last = left[scene, corridor], entered[scene, corridor]
            guide, ahead = -1, 0.0
            for number in range(first, last):
                new, old = speeds[scene, corridor, number], last_speed[scene, corridor, number]
                last_speed[scene, corridor, number] = new
                lost, fuel = 1 - new * (1 / top), _fuel_rate(new, new - old)
                lost_s, metres = lost_s + lost, metres + new
                fuel_g += 0.0 if _coasts(new, new - old) else fuel
                wasted = fuel - grams_a_metre * new + _fuel_to_reach(old) - _fuel_to_reach(new)
                cost = lost + _seconds_to_recover(new) - _seconds_to_recover(old)
                cost += fuel_weight * wasted
                block = min(block_of(positions[scene, corridor, number] - new), size - 1)
                by_light[scene, lights[corridor, block]] += cost
                # A connected vehicle also pays for its followers, or it would hold them up.
                if ahead - positions[scene, corridor, number] > _PLATOON_M:
                    guide = -1
                ahead = positions[scene, corridor, number]
                if guide >= 0:
                    by_vehicle[scene, corridor, guide] += cost
                if connected[scene, corridor, number]:
                    by_vehicle[scene, corridor, number] += cost
                    guide = number
            driven_s += last - first

            while first < last and positions[scene, corridor, first] > streets.length - _ARRIVAL_M:
                totals[scene, TRIPS_S] += now - due[scene, corridor, first]
                first += 1
            entry_cost = 0.0
            if entering[scene, corridor]:
                speed = speeds[scene, corridor, last]
                last_speed[scene, corridor, last] = speed
                by_vehicle[scene, corridor, last] = 0.0
                entry_cost = _seconds_to_recover(speed)
                last += 1
            left[scene, corridor], entered[scene, corridor] = first, last

            while due[scene, corridor, come[scene, corridor]] <= now:
                come[scene, corridor] += 1
                totals[scene, DUE] += 1
            waiting = come[scene, corridor] - last
            by_light[scene, lights[corridor, 0]] += entry_cost + waiting
            lost_s += waiting
        totals[scene, LOST_S] += lost_s
        totals[scene, DRIVEN_S] += driven_s
        totals[scene, METRES] += metres
        totals[scene, FUEL_G] += fuel_g
        clock[scene] = now + 1
        running[scene] = now + 1 < end
