# @package _global_
total_steps: 2_500_000

algo:
  minibatch_size: 1024
  gae_lambda: 0.65
  clip: 0.3
  value_weight: 2.0
  entropy_weight: 0.02
  entropy_schedule: linear
  learning_rate: 0.01
  schedule: linear
  optimiser:
    muon_momentum: 0.75
    muon_rate: 4.0

policy:
  hidden_size: 64
  scaling:
    kind: none
