# @package _global_
env:
  num_envs: 16
  wrappers:
    normalize_observation: true
    normalize_reward: true
algo:
  rollout_steps: 128
  minibatch_size: 256
  epochs: 4
  gae_lambda: 0.94
  learning_rate: [0.002, 0]
train:
  steps: 204_800
