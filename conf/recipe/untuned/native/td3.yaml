# @package _global_
# This is a starting point for a C++ env.
total_steps: 100_000

env:
  num_envs: 16

algo:
  updates_per_step: 0.1
  n_step: 3
  target_share: 0.05

policy:
  hidden_size: 64

eval:
  greedy: true
