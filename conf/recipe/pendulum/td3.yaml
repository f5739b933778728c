# @package _global_
total_steps: 20_000

env:
  num_envs: 16

algo:
  updates_per_step: 0.15
  learning_starts: 500
  capacity: 20_000
  gamma: 0.95
  reward_scale: 0.1
  target_share: 0.2
  learning_rate: 0.003

policy:
  hidden_size: 64
  scaling:
    kind: fixed
    scale: [1, 1, 0.3]

eval:
  greedy: true
