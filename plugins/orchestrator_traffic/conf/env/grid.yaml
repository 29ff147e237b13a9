# @package _global_
# A grid of traffic lights that share one policy.
defaults:
  - override /simulator: native

env:
  _target_: orchestrator_traffic.GridTask
  num_envs: 64
  objective: delay
  minimize: true
  validation_cases: 128
