# @package _global_
# Size a folded-cascode OTA for gain, unity-gain frequency, phase margin and current.
defaults:
  - override /simulator: table

env:
  _target_: orchestrator_circuits.CircuitTask
  builtin: ota
  num_envs: 256
  objective: success
  validation_cases: 200
  test_cases: 1000
