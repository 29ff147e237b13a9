"""What a conventional controller reads at a light: the columns of its observation.

"Green" is the phase that is on or coming, and "red" the best claim among the other phases.
"""

CLOCK, PHASE, AGE, PLANNED = range(4)
"""Seconds into the episode, the green phase, its seconds so far, and its program's seconds."""
GREEN_GAP, RED_GAP = 4, 5
"""Seconds at the speed limit from the nearest vehicle to its stop line."""
GREEN_LOAD, RED_LOAD = 6, 7
"""Pressure: the vehicles on the phase's approaches, less those on the roads that it feeds."""
GREEN_QUEUE, RED_QUEUE = 8, 9
"""The same for halting vehicles alone."""
READINGS = 10

FAR_S = 1000.0
"""The gap on an empty road."""
HALTING_SPEED, SLOW_SPEED = 0.1, 5.0
HIGHEST = 4.0
"""The upper bound of every value that a learning light observes."""
