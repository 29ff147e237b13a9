"""What runs inside a SUMO worker. These modules import libsumo, so no other process imports them.

They leave out numba and `toolkit.support`, which would slow every worker's start.
"""
