# @package _global_
# Size the two-stage op-amp so that it meets its spec at nine corners.
defaults:
  - override /simulator: table

env:
  _target_: orchestrator_circuits.OpampTask
  pvt: true
  sets: [frontier]
  num_envs: 256
  objective: success
  validation_cases: 200
  test_cases: 1000
