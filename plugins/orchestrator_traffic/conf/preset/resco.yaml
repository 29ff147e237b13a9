# @package _global_
# The rules of the RESCO benchmark (Ault and Sharon, 2021), for env=sumo_network.
env:
  phases: any
  clearance: yellow_only
  decision_seconds: 10
  yellow_seconds: 3
  min_green_seconds: 7
  max_green_seconds: 10_000
  view_metres: 200
  scale_spread: 0
  jitter_seconds: 0
  compare_with: [own_program, max_pressure, greedy, rule]
