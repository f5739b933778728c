# @package _global_
# Searched on seeds above 2000; docs/performance.md has its score on others.
total_steps: 1_500_000

env:
  num_envs: 256

algo:
  minibatch_size: 1024
  gamma: 0.993
  gae_lambda: 0.98
  reward_clip: 1.0
  reward_scale: 0.55
  clip: 0.22
  value_weight: 0.4
  entropy_weight: 0.012
  learning_rate: 0.0055
  schedule: linear
  optimiser:
    max_gradient_norm: 2.0
    muon_momentum: 0.67
    muon_rate: 16.0

policy:
  # The ball and the paddle must stand out against 108 brick flags, or nothing is learnt.
  scaling:
    kind: fixed
    offset: [0.45, 0.9455, 0.47, 0.5, 0, 0, 0.2, 0.5, 0.5, 0.75, 0.5]
    scale: [14, 1, 14, 8, 220, 220, 1, 1, 1, 2, 0.08]
    repeats: [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 108]
