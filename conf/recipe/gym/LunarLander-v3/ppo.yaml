# @package _global_
defaults:
  - /recipe/legacy/discrete/ppo
  - _self_

total_steps: 250_000

env:
  solved_at: 200.0

algo:
  gamma: 0.995
  learning_rate: 0.002
