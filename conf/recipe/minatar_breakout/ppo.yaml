# @package _global_
defaults:
  - /recipe/minatar/ppo
  - override /policy: small_cnn

algo:
  entropy_weight: 0.1
  entropy_schedule: linear
  learning_rate: 0.006

policy:
  layer_norm: true
