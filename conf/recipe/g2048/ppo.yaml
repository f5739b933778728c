# @package _global_
total_steps: 100_000

env:
  num_envs: 64

algo:
  gamma: 0.994
  gae_lambda: 0.72
  reward_scale: 0.01
  clip: 0.34
  entropy_weight: 0.0025
  entropy_schedule: linear
  learning_rate: 0.02
  schedule: linear
  optimiser:
    beta1: 0.8
    muon_momentum: 0.8
    muon_rate: 9.0

policy:
  scaling:
    kind: none
