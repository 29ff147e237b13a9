"""Importing this loads the kernels, so that the jobs which a sweep then forks need not."""

from orchestrator_numba.head_start import Compiler

Compiler().compile()
