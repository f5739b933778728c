# @package _global_
total_steps: 80_000

env:
  num_envs: 32

algo:
  horizon: 64
  minibatch_size: 128
  gamma: 0.985
  gae_lambda: 0.935
  reward_scale: 0.03
  clip: 0.17
  value_weight: 0.6
  entropy_weight: 0.0025
  learning_rate: 0.0075
  schedule: linear
  optimiser:
    muon_momentum: 0.85
    muon_rate: 11.0

policy:
  activation: tanh  # With relu, some seeds never find the goal.
  scaling:
    kind: fixed
    scale: [1, 1, 1, 1, 0.4, 0.2]

eval:
  greedy: true
