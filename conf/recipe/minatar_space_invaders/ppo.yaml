# @package _global_
defaults:
  - /recipe/minatar/ppo
  - override /policy: small_cnn

total_steps: 8_000_000

algo:
  gamma: 0.98
  entropy_schedule: linear
  learning_rate: 0.006
  optimiser:
    name: adam

policy:
  layer_norm: true
