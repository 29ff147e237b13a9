# @package _global_
# The preprocessing and the network of Mnih et al. (2015), for any algorithm.
env:
  kwargs:
    frameskip: 1 # The wrapper skips frames.
  validation_cases: 5
  test_cases: 30
  evaluation_envs: 5
  wrappers:
    max_episode_steps: 108_000 # frames: half an hour of play
    custom:
      - _target_: stable_baselines3.common.atari_wrappers.AtariWrapper
    frame_stack: 4
algo:
  hidden_sizes: []
  learning_rate: [2.5e-4, 0]
train:
  steps: 10_000_000
