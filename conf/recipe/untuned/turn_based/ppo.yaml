# @package _global_
# This is a starting point for self-play in a turn-based game in Python.
self_play: true
total_steps: 86_000

env:
  num_envs: 512  # Each move is a round trip to the workers, so it should cover many games.

opponents:
  past_share: 0.1
  fixed_share: 0.02  # Against many random moves, the policy would learn to gamble.
  opening: 4

algo:
  horizon: 4
  minibatch_size: 512
  epochs: 12.0
  gae_lambda: 0.5
  normalise_rewards: true
  entropy_weight: 0.3
  entropy_schedule: linear
  learning_rate: 0.001
  schedule: linear

policy:
  hidden_size: 128
  layer_norm: true
  scaling:
    kind: running  # `auto` would first spend a tenth of the steps on random play.
