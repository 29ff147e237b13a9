"""Reads an AC sweep between its points."""

import numpy as np

from orchestrator_circuits.circuit.circuit import Floats
from orchestrator_circuits.circuit.measures import AS_HIGH, RISING
from orchestrator_circuits.circuit.simulator import Complexes


def passband_sign(decades: Complexes) -> float:
    """-1 if the circuit inverts, from its response at each decade up to `gain_at`."""
    sizes = np.abs(decades)
    is_flat = np.append(sizes[1:] < RISING * sizes[:-1], True)
    return float(np.copysign(1, decades[np.argmax(is_flat & (sizes >= AS_HIGH * sizes[-1]))].real))


def crossing(responses: Complexes, hertz: Floats) -> tuple[Floats, Floats]:
    """Where each sweep first falls below 1, and the phase margin there, if it does not invert."""
    magnitude = np.abs(responses)
    below = magnitude < 1
    crosses = below.any(axis=1) & ~below[:, 0]
    frequency, margin = np.full((2, len(responses)), np.nan)

    sweeps = responses[crosses]
    phase = np.unwrap(np.angle(sweeps))
    phase -= 2 * np.pi * (phase[:, :1] > 2 * np.pi / 3)  # A large lead is taken for a larger lag.
    after = below[crosses].argmax(axis=1)
    # A quintic through the six points around the crossing is as good as a far finer sweep.
    first = np.clip(after - 3, 0, responses.shape[1] - 6)
    window = first[:, None] + np.arange(6)
    fit = np.linalg.inv(np.vander(np.arange(6.0), increasing=True))
    level = fit @ np.log(np.take_along_axis(magnitude[crosses], window, 1) + 1e-300).T
    angle = fit @ np.take_along_axis(phase, window, 1).T
    position = after - first - 0.5
    for halving in range(2, 26):
        above = np.polynomial.polynomial.polyval(position, level, tensor=False) > 0
        position += np.where(above, 1, -1) * 0.5**halving
    frequency[crosses] = hertz[0] * (hertz[1] / hertz[0]) ** (first + position)
    lag = np.polynomial.polynomial.polyval(position, angle, tensor=False)
    margin[crosses] = 180 + np.degrees(lag)
    return frequency, margin
