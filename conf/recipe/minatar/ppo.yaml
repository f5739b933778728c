# @package _global_
# This is the untuned starting point that the five MinAtar games share.
total_steps: 5_000_000

algo:
  minibatch_size: 1024
  normalise_rewards: true

policy:
  hidden_size: 128
