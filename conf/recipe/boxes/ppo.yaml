# @package _global_
total_steps: 8_000_000

env:
  num_envs: 512

algo:
  minibatch_size: 1024
  gamma: 0.95
  gae_lambda: 0.85
  normalise_rewards: true
  entropy_weight: 0.05
  entropy_schedule: linear
  learning_rate: 0.005

policy:
  hidden_size: 64
  scaling:
    kind: none
