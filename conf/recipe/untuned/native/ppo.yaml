# @package _global_
# This is a starting point for a C++ env. Its steps are cheap, so PPO collects many of them and
# makes only one epoch.
total_steps: 3_000_000

algo:
  minibatch_size: 1024
  normalise_rewards: true

policy:
  hidden_size: 64
  activation: tanh
