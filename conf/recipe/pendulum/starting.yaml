# @package _global_
# Breakout's starting batch, on a wider network. It stays fixed, because `bench` measures on it.
total_steps: 3_000_000

env:
  num_envs: 1024

algo:
  minibatch_size: 4096
  gamma: 0.95
  reward_scale: 0.02

policy:
  hidden_size: 64
  scaling:
    kind: none
