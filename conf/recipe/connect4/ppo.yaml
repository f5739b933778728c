# @package _global_
total_steps: 5_000_000

algo:
  minibatch_size: 1024
  gae_lambda: 0.7
  entropy_weight: 0.02

policy:
  hidden_size: 96
  scaling:
    kind: none
