"""The colours of speed, alike in every picture."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.colors import LinearSegmentedColormap

from orchestrator_traffic.simulation.recording import Recording

# From red to blue, with no pale middle that would vanish on white.
SPEEDS = LinearSegmentedColormap.from_list("speeds", ["#a50f26", "#f08c3a", "#9fc08a", "#2b6cb0"])


def top_speed(recordings: Sequence[Recording]) -> int:
    """The top of the colour scale. It is a percentile, so a few fast vehicles do not raise it."""
    speeds = np.concatenate([recording.samples["speed"] for recording in recordings])
    return max(1, math.ceil(np.percentile(speeds, 98))) if len(speeds) else 1
