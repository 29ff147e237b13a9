"""The roads' dimensions in metres, after Flow's, and where a distance along one lies on the map."""

import math

import numpy as np
from numpy.typing import ArrayLike

from orchestrator_traffic.simulation.arrays import Floats

SPEED_LIMIT = 30.0

# The figure eight is two three-quarter circles joined by straights. It begins at the crossing.
EIGHT_RADIUS = 30.0
EIGHT_LENGTH = (4 + 3 * math.pi) * EIGHT_RADIUS
CROSSING = 9.4
"""The distance from a stop line to the far side of the crossing."""
MAJOR_LINE = EIGHT_LENGTH - CROSSING / 2
MINOR_LINE = EIGHT_LENGTH / 2 - CROSSING / 2
EIGHT_VIEW = 100.0
"""How far before its stop line a driver takes note of the crossing."""

# On the merge, the ramp's distances are counted so that both stop lines are at MERGE_LINE.
HIGHWAY, RAMP = 0, 1
MERGE_LINE = 600.0
RAMP_LENGTH = 200.0
MERGE_JUNCTION = 22.5
MERGE_END = MERGE_LINE + MERGE_JUNCTION + 100.0
MERGE_STARTS = (0.0, MERGE_LINE - RAMP_LENGTH)
MERGE_ENTRY_SPEEDS = (10.0, 7.5)
MERGE_PLACES = 128
RAMP_VIEW = 4.5
"""SUMO's default: only this near the line does a driver on the ramp see the highway."""
IMPATIENCE, IMPATIENCE_SECONDS = 0.5, 180.0
"""The share of full braking that a merging driver will force on another, and the wait that raises
this share by 1."""

# The length and the lanes of each stretch.
BOTTLENECK = ((100.0, 4), (310.0, 4), (140.0, 4), (280.0, 2), (155.0, 1))
BOTTLENECK_SPEED_LIMIT = 23.0
BOTTLENECK_ENTRY_SPEED = 10.0
BOTTLENECK_PLACES = 64
BOTTLENECK_LANES = [(k, lane) for k, (_, lanes) in enumerate(BOTTLENECK) for lane in range(lanes)]
"""Each lane's stretch and number."""
CONTROLLED_LANES = slice(4, 14)
"""The lanes of the three middle stretches. Each half of a lane has its own speed limit."""


def ring_points(along: ArrayLike, length: float) -> Floats:
    angle = 2 * np.pi * np.asarray(along) / length
    return np.asarray(np.stack([np.sin(angle), -np.cos(angle)], axis=-1) * length / (2 * np.pi))


def eight_points(along: ArrayLike) -> Floats:
    laps, within = np.divmod(np.asarray(along, float), EIGHT_LENGTH / 2)
    radius, arc_end = EIGHT_RADIUS, EIGHT_LENGTH / 2 - EIGHT_RADIUS
    angle = np.clip(within / radius - 1, 0, 1.5 * np.pi)
    x = radius * (1 - np.cos(angle)) - np.maximum(within - arc_end, 0)
    y = radius * np.sin(angle) + np.minimum(within, radius)
    # The second loop is the first, mirrored in the diagonal between them.
    return np.where((laps % 2 == 0)[..., None], np.stack([x, y], -1), np.stack([-y, -x], -1))


def merge_points(along: ArrayLike, lane: ArrayLike) -> Floats:
    ahead = np.asarray(along, float) - MERGE_LINE - MERGE_JUNCTION / 2
    slant = np.sqrt(0.5) * (np.asarray(lane) == RAMP)
    return np.stack([ahead * np.where(slant, slant, 1.0), ahead * slant], axis=-1)
