"""Policies that run on NumPy alone, whichever library trained them."""
