# @package _global_
env:
  decision_seconds: 5
  view: movements
  view_metres: 200
  action_mask: true
  wrappers: {normalize_reward: true}
algo:
  gamma: 0.9
