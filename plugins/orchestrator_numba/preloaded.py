"""Importing this loads the kernels once, so that a sweep's forked jobs inherit them."""

from orchestrator_numba.head_start import Compiler

Compiler().compile()
