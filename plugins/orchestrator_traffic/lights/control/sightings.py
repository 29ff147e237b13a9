"""What a network's lights know of those who come: the columns of a table, nearest first.

A row is a vehicle with the link that it will use, or a pedestrian who waits at a crossing. Lane
detectors do not know a vehicle's way, and give a row for each link that it may use.
"""

DISTANCE, LIGHT, LINK = range(3)
LANE = 3
"""A number below the count of rows, which those in one lane share."""
SPEED, LIMIT, WAITED = 4, 5, 6
SHARE = 7
"""The part of the vehicle that this row stands for."""
ON_FOOT = 8
INSIDE = 9
"""Whether it is inside the junction of another light, or leaves no room for the next to be out."""
NEXT_LIGHT, NEXT_LINK, NEXT_DISTANCE = 10, 11, 12
"""The stop line after this one. The light is -1 if there is none."""
COLUMNS = 13
