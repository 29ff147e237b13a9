"""`simulator=ngspice`: the real simulator, in a worker process."""
