"""Signal programs, and the conventional controllers that serve as baselines."""
