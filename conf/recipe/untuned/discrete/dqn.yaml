# @package _global_
# This is a starting point for a Python env. Its steps are expensive, so there are more gradient
# steps for each of them than in a C++ env.
total_steps: 150_000

algo:
  n_step: 8
  reward_scale: 0.1

policy:
  hidden_size: 64

eval:
  greedy: true
  episodes: 64
