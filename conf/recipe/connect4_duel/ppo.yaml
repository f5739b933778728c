# @package _global_
defaults:
  - override /policy: lines

self_play: true
total_steps: 5_000_000

opponents:
  fixed_share: 0.02
  random_moves: 0.02

algo:
  horizon: 16
  gamma: 1.0
  gae_lambda: 0.5
  entropy_weight: 0.15
  entropy_schedule: linear
  learning_rate: 0.01
  optimiser:
    muon_rate: 3.0

eval:
  greedy: true
