# @package _global_
# This is a starting point for a Python env. Its steps are expensive, so PQN makes several epochs.
total_steps: 150_000

algo:
  minibatch_size: 128
  epochs: 4.0
  q_lambda: 0.9
  normalise_rewards: true
  learning_rate: 0.001

policy:
  hidden_size: 64

eval:
  greedy: true
  episodes: 64
