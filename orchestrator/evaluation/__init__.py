"""Playing cases, to check an env, to score a policy or to record trajectories."""
