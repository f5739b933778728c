# @package _global_
# Larger batches need fewer kernel launches. This recipe solves Breakout on a CPU, but it has not
# been timed on a GPU.
defaults:
  - breakout/steady
  - _self_

total_steps: 8_000_000

env:
  num_envs: 2048

algo:
  minibatch_size: 8192
  learning_rate: 0.01
