# @package _global_
defaults:
  - /recipe/chain/swing_up_3@_global_
  - _self_

total_steps: 40_000_000

env:
  links: 4
  force: 60.0

policy:
  initial_log_deviation: -2.0
