# @package _global_
total_steps: 300_000

algo:
  reward_scale: 0.05

policy:
  separate_critic: true
  scaling:
    kind: fixed
    scale: [1, 1, 10, 1]
