# @package _global_
defaults: [/recipe/acrobot/dqn, _self_]

algo:
  n_step: 3
  reward_scale: 0.1
  atoms: 21
  value_high: 0.0

policy:
  activation: tanh
