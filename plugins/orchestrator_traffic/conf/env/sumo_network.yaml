# @package _global_
# The traffic lights of your own SUMO scenario.
defaults:
  - override /simulator: sumo

env:
  _target_: orchestrator_traffic.NetworkTask
  num_envs: 4
  objective: delay
  minimize: true
  min_green_seconds: 5
  scale_spread: 0.2
  jitter_seconds: 60
  tuning_cases: 2
  validation_cases: 4
  test_cases: 8
