# @package _global_
# DQN's greedy policy comes and goes on this env, so it is validated often and kept once perfect.
env:
  wrappers:
    normalize_observation: true
train:
  checkpoint_every: 1024
  target_score: 500
