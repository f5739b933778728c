# @package _global_
total_steps: 1_000_000

algo:
  gamma: 0.9
  gae_lambda: 0.8
  reward_scale: 0.3

policy:
  scaling:
    kind: none
