# @package _global_
# This is a starting point for self-play or a turn-based game in a native env.
total_steps: 3_000_000

algo:
  minibatch_size: 1024
  normalise_rewards: true
  entropy_weight: 0.05
  entropy_schedule: linear

policy:
  hidden_size: 128
