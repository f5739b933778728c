# @package _global_
defaults:
  - override /policy: lines

self_play: true
total_steps: 78_000

env:
  num_envs: 512

opponents:
  past_share: 0.1
  fixed_share: 0.02
  opening: 4

algo:
  horizon: 4
  minibatch_size: 256
  epochs: 6.0
  gamma: 1.0
  gae_lambda: 0.5
  entropy_weight: 0.6
  entropy_schedule: linear
  learning_rate: 0.005
  schedule: linear
  optimiser:
    muon_rate: 3.0

policy:
  line_length: 3

eval:
  greedy: true
