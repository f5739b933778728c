# @package _global_
defaults:
  - /recipe/minatar/ppo
  - _self_

total_steps: 4_000_000

algo:
  gamma: 0.995
  gae_lambda: 0.7

policy:
  hidden_size: 128
  layer_norm: true
