# @package _global_
total_steps: 40_000

env:
  num_envs: 16

policy:
  num_layers: 0
  initial_log_deviation: -2.0
  scaling:
    kind: none

eval:
  greedy: true
