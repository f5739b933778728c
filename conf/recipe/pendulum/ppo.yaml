# @package _global_
total_steps: 1_000_000

algo:
  minibatch_size: 2048
  epochs: 2.0
  gamma: 0.95
  reward_scale: 0.02

policy:
  scaling:
    kind: fixed
    scale: [1, 1, 0.3]
