# @package _global_
total_steps: 50_000

env:
  num_envs: 16

algo:
  updates_per_step: 0.03
  capacity: 50_000
  n_step: 4
  double: true
  reward_scale: 0.1
  learning_rate: 0.006

policy:
  hidden_size: 64
  activation: tanh
  scaling:
    kind: fixed
    scale: [1, 1, 10, 1]

eval:
  greedy: true
