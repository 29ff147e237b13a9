# @package _global_
# With env=circuit simulator=ngspice: a simulation costs a hundred times more, so there are fewer.
defaults:
  - circuit_ppo

env:
  survey_budget: 4000
  num_envs: 32
  validation_cases: 32
  test_cases: 100
algo:
  learning_rate: [3e-3, 0]
  minibatch_size: 128
  epochs: 8
train:
  steps: 20_480
  checkpoint_every: 5120
