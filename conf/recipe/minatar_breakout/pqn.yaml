# @package _global_
defaults:
  - /recipe/minatar/pqn
  - _self_

total_steps: 14_000_000

policy:
  hidden_size: 128
