# @package _global_
# Size your own circuit: env.file=my_amp.yaml.
defaults:
  - override /simulator: table

env:
  _target_: orchestrator_circuits.CircuitTask
  num_envs: 256
  objective: success
  validation_cases: 200
  test_cases: 500
