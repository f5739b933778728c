# @package _global_
total_steps: 5_000_000
self_play: true

algo:
  minibatch_size: 1024
  gamma: 0.95
  gae_lambda: 0.8
  normalise_rewards: true
  entropy_weight: 0.05
  entropy_schedule: linear

policy:
  hidden_size: 64
