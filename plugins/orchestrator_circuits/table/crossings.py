"""Finds the gain, the unity-gain frequency and the bandwidth with few solves."""

import math
from typing import NamedTuple

from orchestrator_circuits.circuit.circuit import Floats
from orchestrator_circuits.circuit.measures import AS_HIGH, RISING, Measure
from orchestrator_circuits.table.elimination import Workspace, eliminate
from orchestrator_circuits.table.jit import compiled, inlined

MEASURED: tuple[Measure, ...] = (
    "gain", "unity_gain_frequency", "phase_margin", "bandwidth", "supply_current",
)  # fmt: skip
_MAX_ITERATIONS = 60


class Request(NamedTuple):
    """What to measure."""

    output: int
    """Its row, or -1."""
    supply: int
    """The row of its current, or -1."""
    first_hertz: float
    last_hertz: float
    decades_below: int
    unity_gain: bool
    bandwidth: bool


@compiled
def _response(work: Workspace, output: int, hertz: float) -> complex:
    matrix, omega = work.complex_system, 2 * math.pi * hertz
    size = len(work.unrolled) or len(matrix)
    for row in range(size):
        for column in range(size):
            susceptance = omega * work.capacitance[row, column]
            matrix[row, column] = complex(work.jacobian[row, column], susceptance)
        matrix[row, size] = work.drive[0, row] + complex(0, omega) * work.drive[1, row]
    eliminate(matrix, output, work.unrolled)
    return complex(matrix[output, size])


@inlined
def _power(response: complex) -> float:
    return response.real * response.real + response.imag * response.imag


@inlined
def _level(response: complex) -> float:
    return 0.5 * math.log(_power(response))


@inlined
def _turn(before: complex, after: complex) -> float:
    """The change of phase within a decade. A large lead is taken for a larger lag."""
    ratio = after * before.conjugate()
    angle = math.atan2(ratio.imag, ratio.real)
    return angle - 2 * math.pi if angle > 2 * math.pi / 3 else angle


@compiled
def measure(work: Workspace, request: Request, measured: Floats) -> None:
    """Fill the small-signal columns of `MEASURED`, and after them the sign of the gain."""
    first = _response(work, request.output, request.first_hertz)
    gain = measured[0] = math.sqrt(_power(first))
    sign = measured[5] = math.copysign(1.0, _passband(work, request, first).real)
    if request.unity_gain and 1 <= gain < math.inf:
        measured[1], measured[2] = _crossing(work, request, first, sign)
    if request.bandwidth and 0 < gain < math.inf:
        measured[3] = _crossing(work, request, first, sign * math.sqrt(2) / gain)[0]


@compiled
def _passband(work: Workspace, request: Request, first: complex) -> complex:
    found = higher = first
    for decade in range(1, request.decades_below + 1):
        lower = _response(work, request.output, request.first_hertz / 10.0**decade)
        if abs(lower) >= AS_HIGH * abs(first) and abs(higher) < RISING * abs(lower):
            found = lower
        higher = lower
    return found


@compiled
def _crossing(
    work: Workspace, request: Request, first: complex, scale: float
) -> tuple[float, float]:
    """Where the gain times `scale` falls below 1, and the phase margin there.

    It climbs by decades, following the phase, and then closes in.
    """
    hertz, output, above = request.first_hertz, request.output, scale * first
    phase = _turn(1 + 0j, above)
    # Most amplifiers are still flat three decades up, where there is no phase to follow.
    ahead = scale * _response(work, output, hertz * 1000)
    if _power(ahead) >= 1 and _power(ahead - above) < _power(above) / 4:
        phase += _turn(above, ahead)
        above, hertz = ahead, hertz * 1000
    while True:
        if hertz * 9 > request.last_hertz:
            return math.nan, math.nan
        below = scale * _response(work, output, hertz * 10)
        if _power(below) < 1:
            break
        phase += _turn(above, below)
        above, hertz = below, hertz * 10

    # Secant steps on log gain against log frequency, with bisection if one leaves the bracket.
    low, high = 0.0, math.log(10.0)
    previous, previous_level, at, level = low, _level(above), high, _level(below)
    response = below
    for _ in range(_MAX_ITERATIONS):
        secant = at - level * (at - previous) / (level - previous_level)
        previous, previous_level, previous_response = at, level, response
        at = secant if low <= secant <= high else (low + high) / 2
        response = scale * _response(work, output, hertz * math.exp(at))
        level = _level(response)
        # How much of the last step is still to go. Near enough, that needs no further solve.
        rest = level / (previous_level - level) if level else 0.0
        if abs(rest * (at - previous) ** 2) < 2e-5 and abs(level) < 0.01:
            crossing = response + rest * (response - previous_response)
            margin = 180 + math.degrees(phase + _turn(above, crossing))
            return hertz * math.exp(at + rest * (at - previous)), margin
        low, high = (at, high) if level > 0 else (low, at)
    return math.nan, math.nan
