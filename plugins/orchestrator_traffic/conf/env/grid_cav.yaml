# @package _global_
# The grid, in which lights and connected vehicles learn together.
defaults:
  - override /simulator: native

env:
  _target_: orchestrator_traffic.lights.task.GridCavTask
  num_envs: 64
  objective: delay
  minimize: true
  validation_cases: 32
