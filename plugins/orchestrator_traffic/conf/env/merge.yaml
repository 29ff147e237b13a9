# @package _global_
# Automated vehicles keep a highway moving where a ramp joins it.
defaults:
  - override /simulator: native

env:
  _target_: orchestrator_traffic.MergeTask
  num_envs: 256
  objective: mean_speed
  validation_cases: 64
  sumo_cases: 12
