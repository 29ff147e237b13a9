"""The `size` verb: from a run and a target to sizes that ngspice has checked."""
