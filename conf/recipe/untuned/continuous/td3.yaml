# @package _global_
# This is a starting point for a Python env with continuous actions.
total_steps: 100_000

algo:
  minibatch_size: 128
  n_step: 3
  critic_hidden_size: 128

policy:
  hidden_size: 128

eval:
  greedy: true
  episodes: 64
