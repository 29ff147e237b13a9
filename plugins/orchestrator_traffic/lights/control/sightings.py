"""The columns of the table of traffic that approaches a network's lights, nearest first.

A row is a vehicle with the link that it will use, or a pedestrian who waits at a crossing. Lane
detectors do not know a vehicle's route, and give a row for each link that it may use.
"""

DISTANCE, LIGHT, LINK = range(3)
LANE = 3
"""Rows in the same lane share this number, which is less than the number of rows."""
SPEED, LIMIT, WAITED = 4, 5, 6
SHARE = 7
"""The part of the vehicle that this row stands for."""
ON_FOOT = 8
INSIDE = 9
"""Whether it is inside another light's junction, or leaves its follower no room to clear it."""
NEXT_LIGHT, NEXT_LINK, NEXT_DISTANCE = 10, 11, 12
"""The stop line after this one. The light is -1 if there is none."""
COLUMNS = 13
