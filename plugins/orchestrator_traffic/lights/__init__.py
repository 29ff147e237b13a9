"""Traffic lights: `env=grid`, `env=grid_cav` and `env=sumo_network`. See docs/lights.md."""
