# @package _global_
# Release b8868d1 ships these settings as untuned/discrete/ppo.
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
