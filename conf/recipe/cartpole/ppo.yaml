# @package _global_
total_steps: 40_000

env:
  num_envs: 32

algo:
  minibatch_size: 256
  epochs: 2.0
  reward_scale: 0.05
  value_weight: 0.5
  learning_rate: 0.015
  schedule: linear
  optimiser:
    beta1: 0.75
    muon_momentum: 0.5
    muon_rate: 3.0

policy:
  activation: tanh
  scaling:
    kind: fixed
    scale: [1, 1, 10, 1]
