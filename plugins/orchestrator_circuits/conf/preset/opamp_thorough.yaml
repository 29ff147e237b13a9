# @package _global_
# With env=opamp algo=ppo: a longer survey, more families, a deeper network and more training.
defaults:
  - opamp_ppo

env:
  survey_budget: 2_000_000
  family_count: 48
  replay_missed: 0.8
  validation_cases: 4000
  rivals: [nearest_neighbour]
algo:
  hidden_sizes: [64, 64, 64]
train:
  steps: 12_288_000
  checkpoint_every: 1_228_800
