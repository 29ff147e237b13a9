"""Many runs from one command: grids and searches, and the launchers that run their jobs."""
