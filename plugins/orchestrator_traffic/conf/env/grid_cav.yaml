# @package _global_
# The grid, in which lights and connected vehicles learn together.
defaults:
  - override /backend: rllib
  - override /simulator: native

env:
  _target_: orchestrator_traffic.GridCavTask
  num_envs: 64
  objective: cost
  minimize: true
  validation_cases: 64
