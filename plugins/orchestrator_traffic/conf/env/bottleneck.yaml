# @package _global_
# Speed limits for automated vehicles, where four lanes become one. SUMO only.
defaults:
  - override /simulator: sumo

env:
  _target_: orchestrator_traffic.BottleneckTask
  num_envs: 4
  objective: outflow
  validation_cases: 4
  test_cases: 12
