# @package _global_
total_steps: 200_000

env:
  num_envs: 32

algo:
  updates_per_step: 0.03
  n_step: 16
  reward_scale: 0.2
  learning_rate: 0.01

policy:
  hidden_size: 64
  scaling:
    kind: fixed
    scale: [1, 1, 1, 1, 0.4, 0.2]

eval:
  greedy: true
