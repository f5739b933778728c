# @package _global_
total_steps: 3_000_000

algo:
  minibatch_size: 1024
  gamma: 0.95
  gae_lambda: 0.8
  normalise_rewards: true
  entropy_weight: 0.02
  entropy_schedule: linear

policy:
  hidden_size: 64
  scaling:
    kind: none
