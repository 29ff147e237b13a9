"""`env=grid` and `env=grid_cav`: what the agents see and earn, on any simulator."""
