# @package _global_
defaults:
  - /recipe/minatar/ppo
  - override /policy: small_cnn

algo:
  optimiser:
    name: adam
