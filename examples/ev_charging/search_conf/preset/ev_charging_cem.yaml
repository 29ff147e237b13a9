# @package _global_
env:
  num_envs: 128
  wrappers:
    normalize_observation: true
algo:
  rollout_steps: 24
train:
  steps: 120_000
