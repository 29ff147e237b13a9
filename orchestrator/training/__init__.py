"""The training loop and what surrounds it. `loop.py` is the place to start reading."""
