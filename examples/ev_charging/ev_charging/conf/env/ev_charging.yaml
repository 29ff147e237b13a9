# @package _global_
defaults:
  - override /simulator: shared_feeder

env:
  _target_: ev_charging.task.Charging
  validation_cases: 100
  test_cases: 500
