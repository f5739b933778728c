# @package _global_
# Fewer and larger launches. That it solves was seen on a CPU; it has not been timed on a GPU.
defaults:
  - breakout/steady
  - _self_

total_steps: 8_000_000

env:
  num_envs: 2048

algo:
  minibatch_size: 8192
  learning_rate: 0.01
