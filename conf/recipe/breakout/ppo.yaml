# @package _global_
# This recipe was tuned on seeds above 2000. docs/performance.md gives its score on other seeds.
total_steps: 540_000

env:
  num_envs: 128

algo:
  minibatch_size: 512
  gamma: 0.977
  gae_lambda: 0.989
  reward_clip: 1.0
  reward_scale: 0.63
  clip: 0.32
  value_weight: 0.73
  entropy_weight: 0.045
  entropy_schedule: linear
  learning_rate: 0.0135
  schedule: linear
  optimiser:
    beta1: 0.7
    beta2: 0.985
    max_gradient_norm: 2.0
    muon_momentum: 0.83
    muon_rate: 4.5

policy:
  # The ball and the paddle must stand out from the 108 brick flags, or the agent learns nothing.
  scaling:
    kind: fixed
    offset: [0.45, 0.9455, 0.47, 0.55, 0, 0, 0.2, 0.5, 0.5, 0.75, 0.5]
    scale: [21, 1, 16.5, 4, 200, 87, 2, 1.5, 0.9, 2, 0.05]
    repeats: [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 108]
