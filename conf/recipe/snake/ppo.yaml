# @package _global_
total_steps: 300_000

env:
  num_envs: 64

algo:
  gamma: 0.994
  gae_lambda: 0.975
  reward_scale: 0.3
  clip: 0.17
  value_weight: 2.4
  entropy_weight: 0.04
  entropy_schedule: linear
  learning_rate: 0.0085
  schedule: linear
  optimiser:
    beta1: 0.8
    muon_momentum: 0.85
    muon_rate: 11.0

policy:
  scaling:
    kind: running
