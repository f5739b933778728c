# @package _global_
# This is a starting point for a Python env with continuous actions, or with an integer Box.
total_steps: 1_000_000

algo:
  horizon: 64
  minibatch_size: 128
  epochs: 8.0
  gae_lambda: 0.9
  normalise_rewards: true
  entropy_weight: 0.0
  learning_rate: 0.001
  optimiser:
    muon_rate: 3.0

policy:
  hidden_size: 64
  activation: tanh
  separate_critic: true
  initial_log_deviation: -1.0
  scaling:
    kind: running

eval:
  episodes: 64
