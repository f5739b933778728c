# @package _global_
# This is a starting point for self-play or a turn-based game in Python.
total_steps: 150_000

env:
  num_envs: 64

algo:
  horizon: 16
  minibatch_size: 256
  epochs: 8.0
  normalise_rewards: true
  entropy_weight: 0.1
  learning_rate: 0.002

policy:
  hidden_size: 128
  layer_norm: true
  scaling:
    kind: running  # `auto` would first spend a tenth of the steps on random play.
