"""The columns that describe one green to a learning light. Counts are given as log(1 + count)."""

KNOTS_M = (0.0, 15.0, 40.0, 80.0, 130.0, 200.0)

EXISTS = 0
SHORTFALL = 1
"""How far the rule's score for this green is below its best score, as a logarithm. Where lights may
lock each other it is `HIGHEST`, so that nothing learned can overrule the rule."""
IS_ON, AGE, RED_FOR, CHANGE, IS_FREE = range(2, 7)
"""Whether it is the light's green, the age of that one, the time since this one was on, the length
of the change to it, and whether the light may change."""
SCORE = 7
"""The rule's score for this green. This column and all later ones are scaled as counts."""
DISCOUNTED, YIELDING, BLOCKED = 8, 9, 10
"""Vehicles that this green serves, but that are in a stuck lane, must yield, or stand behind a
vehicle that has red."""
MINUTES, MOST_MINUTES = 11, 12
"""The total and the longest wait of the vehicles that this green serves."""
SOON, LATER = 13, 14
"""Vehicles that could cross within 10 and within 20 seconds."""
QUEUES = 15
"""The lanes with a queue that it would start."""
TO_GREEN, TO_RED, TO_QUEUE = 16, 17, 18
"""Served vehicles that meet a green, a red or a queue at the next light, weighted by nearness."""
RELEASED, HELD_UPSTREAM = 19, 20
"""Vehicles that must first pass another light, which shows them green or red."""
ON_FOOT, INSIDE = 21, 22
"""The pedestrians that this green serves, and its slow vehicles inside this or another junction."""
HELD, HELD_HALTED = 23, 24
"""Vehicles that could go neither now nor under this green: all of them, and the halted ones."""
STREAMS = 25
"""The first of the columns for vehicles that would keep going, start or have to stop under this
green. Each kind is counted as moving and halted, at each distance of `KNOTS_M`."""
FEATURES = STREAMS + 3 * 2 * len(KNOTS_M)
