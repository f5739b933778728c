# @package _global_
total_steps: 70_000

algo:
  minibatch_size: 256
  epochs: 2.0
  gamma: 0.96
  gae_lambda: 0.88
  reward_scale: 0.02
  clip: 0.37
  value_weight: 0.3
  entropy_weight: 0.0016
  learning_rate: 0.01
  schedule: linear
  optimiser:
    beta1: 0.75
    muon_momentum: 0.55
    muon_rate: 3.0

policy:
  separate_critic: true
  initial_log_deviation: 0.4
  scaling:
    kind: fixed
    scale: [1, 1, 0.3]

eval:
  greedy: true
