# @package _global_
total_steps: 200_000

env:
  num_envs: 64

algo:
  gamma: 0.75
  gae_lambda: 0.65
  reward_scale: 0.3
  clip: 0.35
  value_weight: 2.3
  entropy_schedule: linear
  learning_rate: 0.02
  schedule: linear
  optimiser:
    beta1: 0.8
    muon_momentum: 0.65
    muon_rate: 5.5

policy:
  scaling:
    kind: none
