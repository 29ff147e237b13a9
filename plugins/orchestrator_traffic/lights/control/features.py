"""The columns that describe one green to a learning light. Counts are given as log(1 + count)."""

KNOTS_M = (0.0, 15.0, 40.0, 80.0, 130.0, 200.0)

EXISTS = 0
SHORTFALL = 1
"""How far the rule's score is below that of its choice, as a logarithm. Where lights may lock each
other it is the most that a column holds, which nothing learned outweighs."""
IS_ON, AGE, RED_FOR, CHANGE, IS_FREE = range(2, 7)
"""Whether it is the light's green, the age of that one, the time since this one was on, the length
of the change to it, and whether the light may change."""
SCORE = 7
"""The rule's. From here on, the columns are counts."""
DISCOUNTED, YIELDING, BLOCKED = 8, 9, 10
"""Of those with green: the ones in a stuck lane, who must yield, and behind one who has red."""
MINUTES, MOST_MINUTES = 11, 12
"""That they have waited."""
SOON, LATER = 13, 14
"""Those who could cross within 10 and within 20 seconds."""
QUEUES = 15
"""The lanes with a queue that it would start."""
TO_GREEN, TO_RED, TO_QUEUE = 16, 17, 18
"""What meets them at the next light, the nearer the more."""
RELEASED, HELD_UPSTREAM = 19, 20
"""Those who will come through another light first, which shows them green or red."""
ON_FOOT, INSIDE = 21, 22
"""Of those with green: pedestrians, and slow vehicles inside this or another junction."""
HELD, HELD_HALTED = 23, 24
"""Those who could go neither now nor under this green."""
STREAMS = 25
"""Who would go on, who would start and who would have to stop: moving and halted, by distance."""
FEATURES = STREAMS + 3 * 2 * len(KNOTS_M)
