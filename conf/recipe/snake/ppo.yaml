# @package _global_
total_steps: 1_500_000

algo:
  reward_scale: 0.3

policy:
  scaling:
    kind: running
