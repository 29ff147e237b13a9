# @package _global_
env:
  num_envs: 16
  wrappers:
    normalize_observation: true
    normalize_reward: true
algo:
  gamma: 0.95
  rollout_steps: 128
  minibatch_size: 128
  epochs: 10
  learning_rate: [0.002, 0]
train:
  steps: 98_304
