# @package _global_
defaults:
  - /recipe/chain/swing_up_3@_global_
  - _self_

total_steps: 40_000_000

env:
  links: 4
  force: 60.0

curriculum:
  upright_share: {values: [0.5, 0.0]}  # The hold is slow to learn, so it can start at once.

policy:
  initial_log_deviation: -2.0
