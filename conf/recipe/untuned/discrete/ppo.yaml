# @package _global_
# This is a starting point for a Python env. Its steps are expensive, so PPO makes several epochs.
total_steps: 150_000

algo:
  horizon: 64
  minibatch_size: 256
  epochs: 4.0
  normalise_rewards: true
  learning_rate: 0.001

policy:
  hidden_size: 64
  activation: tanh  # With relu, most seeds stop exploring before they find Acrobot's goal.

eval:
  episodes: 64
