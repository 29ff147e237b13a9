"""`simulator=native`: the scenes, compiled with numba."""
