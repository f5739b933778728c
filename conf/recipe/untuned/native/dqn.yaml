# @package _global_
total_steps: 200_000

env:
  num_envs: 16

policy:
  hidden_size: 64

eval:
  greedy: true
