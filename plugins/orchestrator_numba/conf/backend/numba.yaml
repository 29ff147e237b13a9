_target_: orchestrator_numba.Numba
