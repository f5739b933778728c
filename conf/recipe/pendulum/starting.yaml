# @package _global_
# This recipe has the batch shape of breakout/starting and a wider network. Do not change it:
# `bench` uses it to measure speed.
total_steps: 3_000_000

env:
  num_envs: 1024

algo:
  minibatch_size: 4096
  gamma: 0.95
  reward_scale: 0.02

policy:
  hidden_size: 64
  scaling:
    kind: none
