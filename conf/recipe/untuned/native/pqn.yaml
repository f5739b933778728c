# @package _global_
# This is a starting point for a C++ env. Its steps are cheap, so PQN collects many of them.
total_steps: 3_000_000

algo:
  q_lambda: 0.8
  normalise_rewards: true

policy:
  hidden_size: 64

eval:
  greedy: true
