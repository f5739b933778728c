# @package _global_
defaults:
  - /recipe/minatar/pqn
  - override /policy: small_cnn
