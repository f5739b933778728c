# @package _global_
total_steps: 12_000

env:
  num_envs: 16

algo:
  updates_per_step: 0.1
  learning_starts: 500
  capacity: 12_000
  gamma: 0.95
  reward_scale: 0.1
  target_share: 0.2
  temperature: 0.05
  learning_rate: 0.006

policy:
  hidden_size: 64
  scaling:
    kind: fixed
    scale: [1, 1, 0.3]

eval:
  greedy: true
