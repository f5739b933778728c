# @package _global_
defaults:
  - /recipe/minatar/ppo
  - _self_

total_steps: 14_000_000

policy:
  hidden_size: 128
  layer_norm: true
