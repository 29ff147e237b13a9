"""The scenes without lights: ring, figure eight, merge and bottleneck."""
