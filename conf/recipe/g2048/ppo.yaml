# @package _global_
total_steps: 700_000

algo:
  gae_lambda: 0.8
  reward_scale: 0.01

policy:
  scaling:
    kind: none
