# @package _global_
# The velocity is a hundredth of the position, and returns over several steps carry the goal back.
env:
  num_envs: 4
  wrappers:
    normalize_observation: true
algo:
  hidden_sizes: [128, 128]
  gamma: 0.98
  learning_rate: [0.004, 0]
  batch_size: 128
  buffer_size: 20_000
  learning_starts: 1000
  rollout_steps: 8
  updates_per_step: 0.25
  target_update_every: 608
  epsilon: [[0, 1], [0.2, 0.07]]
train:
  steps: 120_000
