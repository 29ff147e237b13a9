"""A circuit to size: how its files are read, what its specs measure, and the simulator role."""
