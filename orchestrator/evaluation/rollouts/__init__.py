"""Collects whole trajectories, and stores them as NPZ, as a Minari dataset or as video."""
