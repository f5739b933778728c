# @package _global_
# This is the batch shape for which PufferLib 4.0 quotes its steps per second.
defaults: [/recipe/breakout/steady, _self_]

total_steps: 94_000_000

env:
  num_envs: 4096

algo:
  horizon: 64
  minibatch_size: 65536
  epochs: 1.42
  learning_rate: 0.004
