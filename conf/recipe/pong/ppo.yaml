# @package _global_
total_steps: 8_000_000

algo:
  horizon: 64
  minibatch_size: 1024
  gamma: 0.96
  reward_scale: 0.5
  entropy_weight: 0.01
  entropy_schedule: cosine
  learning_rate: 0.006

policy:
  activation: tanh
  scaling:
    kind: fixed
    scale: [4, 4, 3, 4, 3, 4, 0.5, 0.5]
