# @package _global_
defaults:
  - override /policy: lines

self_play: true
total_steps: 6_000_000

opponents:
  past_share: 0.05
  fixed_share: 0.0
  opening: 12  # Varied positions teach more here than varied opponents do.

algo:
  horizon: 8
  gamma: 1.0
  gae_lambda: 0.6
  entropy_weight: 0.15
  entropy_schedule: linear
  learning_rate: 0.01
  optimiser:
    muon_rate: 3.0

eval:
  greedy: true
