# @package _global_
# Size a transimpedance amplifier for gain, bandwidth, settling time, noise and current.
defaults:
  - override /simulator: table

env:
  _target_: orchestrator_circuits.CircuitTask
  builtin: tia
  num_envs: 256
  objective: success
  validation_cases: 200
  test_cases: 1000
