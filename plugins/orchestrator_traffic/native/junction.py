"""Giving way, for compiled kernels. It follows what SUMO's drivers do at a priority junction."""

import math

from orchestrator_traffic.native.following import idm
from orchestrator_traffic.simulation.driver import LENGTH, Driver
from orchestrator_traffic.simulation.jit import inlined

MARGIN_SECONDS = 1.0
"""A driver wants to clear the junction this long before one with the right of way arrives."""


@inlined
def stopping(speed: float, distance: float, driver: Driver, step: float) -> float:
    """The acceleration towards a line, which a driver comes right up to and never passes."""
    top_speed, headway, acceleration, braking, _ = driver
    if distance < 0.01:
        return -1e6
    wanted = idm(speed, distance, 0.0, Driver(top_speed, headway, acceleration, braking, 0.0))
    return min(wanted, (distance / step - speed) / step)


@inlined
def passage(speed: float, distance: float, across: float, driver: Driver) -> tuple[float, float]:
    """When a driver expects to reach a junction and to have left it, at full acceleration."""
    top, rate = max(driver.top_speed, speed), driver.acceleration
    arriving = min(top, math.sqrt(speed * speed + 2 * rate * distance))
    leaving = min(top, math.sqrt(arriving * arriving + 2 * rate * across))
    speeding_up = (arriving * arriving - speed * speed) / (2 * rate)
    arrival = (arriving - speed) / rate + (distance - speeding_up) / top
    return arrival, arrival + (across + LENGTH) / (0.5 * (arriving + leaving))
