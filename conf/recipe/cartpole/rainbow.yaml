# @package _global_
defaults: [/recipe/cartpole/dqn, _self_]

algo:
  updates_per_step: 0.06
  n_step: 8
  learning_rate: 0.012
  atoms: 21
  value_low: 0.0

policy:
  activation: relu
