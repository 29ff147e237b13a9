# @package _global_
env:
  num_envs: 16
  wrappers:
    normalize_observation: true
    normalize_reward: true
algo:
  gamma: 0.999
  gae_lambda: 0.98
  rollout_steps: 256
  minibatch_size: 256
  epochs: 6
  entropy_coefficient: [0.01, 0]
  learning_rate: [0.002, 0]
train:
  steps: 999_424
