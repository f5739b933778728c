# @package _global_
total_steps: 400_000

algo:
  gamma: 0.98
  reward_scale: 0.05

policy:
  activation: tanh
  scaling:
    kind: fixed
    scale: [1, 1, 10, 1]
