# @package _global_
# This is a starting point for a C++ env. Its steps are cheap, so few gradient steps follow each.
total_steps: 400_000

env:
  num_envs: 32

algo:
  updates_per_step: 0.03
  n_step: 5
  reward_scale: 0.1

policy:
  hidden_size: 64

eval:
  greedy: true
