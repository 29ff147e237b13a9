"""The verbs `size`, from a target to sizes that ngspice has checked, and `simulate`."""
