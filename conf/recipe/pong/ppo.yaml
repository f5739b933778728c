# @package _global_
total_steps: 3_000_000

algo:
  minibatch_size: 1024
  gamma: 0.953
  gae_lambda: 0.974
  reward_scale: 0.5
  clip: 0.14
  value_weight: 1.9
  entropy_weight: 0.003
  entropy_schedule: cosine
  learning_rate: 0.014
  schedule: linear
  optimiser:
    muon_momentum: 0.86
    muon_rate: 5.0

policy:
  activation: tanh
  scaling:
    kind: fixed
    scale: [4, 4, 3, 4, 3, 4, 0.5, 0.5]
