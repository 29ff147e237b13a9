# @package _global_
# Automated vehicles keep a figure eight from queueing at its crossing.
defaults:
  - override /simulator: native

env:
  _target_: orchestrator_traffic.FigureEightTask
  num_envs: 256
  objective: mean_speed
  validation_cases: 64
  sumo_cases: 12
