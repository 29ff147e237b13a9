# @package _global_
# The same op-amp, posed as AutoCkt poses it.
defaults:
  - override /simulator: table

env:
  _target_: orchestrator_circuits.OpampTask
  formulation: autockt
  sets: [autockt]
  num_envs: 256
  # Its episodes end by AutoCkt's rule, so that is what its agent learns to meet.
  objective: success_tolerant
  validation_cases: 500
  test_cases: 1000
