# @package _global_
env:
  num_envs: 32
  evaluation_envs: 128
  wrappers:
    normalize_observation: true
algo:
  rollout_steps: 32
  minibatch_size: 256
  epochs: 4
  learning_rate: [0.01, 0]
  reward_scale: 0.1
train:
  steps: 51_200
