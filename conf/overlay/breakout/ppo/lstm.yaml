# @package _global_
defaults: [/recipe/breakout/steady, _self_]

total_steps: 12_000_000

env:
  num_envs: 1024

algo:
  minibatch_size: 8192
  learning_rate: 0.003
