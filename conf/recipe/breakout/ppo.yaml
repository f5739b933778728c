# @package _global_
# Searched on seeds 1001 to 1840; docs/performance.md has its score on other seeds.
total_steps: 4_000_000  # at 3M, about one seed in thirty falls short

env:
  num_envs: 512

algo:
  minibatch_size: 1024
  gamma: 0.985
  gae_lambda: 0.92
  reward_clip: 1.0
  reward_scale: 0.9
  clip: 0.25
  entropy_weight: 0.008
  learning_rate: 0.0045
  optimiser:
    max_gradient_norm: 2.0

policy:
  # The ball and the paddle must stand out against 108 brick flags, or nothing is learnt.
  scaling:
    kind: fixed
    offset: [0.45, 0.9455, 0.47, 0.5, 0, 0, 0.2, 0.5, 0.5, 0.75, 0.5]
    scale: [10, 1, 10, 6, 130, 130, 1, 1, 1, 2, 0.22]
    repeats: [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 108]
