# @package _global_
# A start for any C++ env: its steps are cheap, so there are many, and each is fitted once.
total_steps: 3_000_000

algo:
  minibatch_size: 1024
  normalise_rewards: true

policy:
  hidden_size: 64
  activation: tanh
