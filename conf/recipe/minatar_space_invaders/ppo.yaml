# @package _global_
defaults:
  - /recipe/minatar/ppo
  - override /policy: small_cnn

total_steps: 10_000_000

algo:
  optimiser:
    name: adam
