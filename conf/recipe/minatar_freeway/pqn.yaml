# @package _global_
defaults:
  - /recipe/minatar/pqn
  - _self_

policy:
  hidden_size: 128
