# @package _global_
# One automated vehicle calms the stop-and-go waves of a ring road.
defaults:
  - override /simulator: native

env:
  _target_: orchestrator_traffic.RingTask
  num_envs: 256
  objective: mean_speed
  validation_cases: 64
  sumo_cases: 12
