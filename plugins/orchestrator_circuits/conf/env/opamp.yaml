# @package _global_
# Size a two-stage op-amp to a target spec, in a few simulations.
defaults:
  - override /simulator: table

env:
  _target_: orchestrator_circuits.OpampTask
  num_envs: 256
  objective: success
  validation_cases: 500
  test_cases: 1000
