"""`simulator=sumo`: SUMO's files, its worker processes, and the scenes on it."""
