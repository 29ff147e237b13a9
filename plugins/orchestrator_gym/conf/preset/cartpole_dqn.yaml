# @package _global_
# DQN's greedy policy comes and goes on this env, so it is validated often and kept once perfect.
train:
  checkpoint_every: 1024
  target_score: 500
algo:
  gamma: 0.98
  learning_rate: 0.003
  reward_scale: 0.1
