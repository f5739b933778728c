# @package _global_
# The default recipe is tuned for one network and batch size. This one is more conservative, and is
# the base for other networks and batch sizes. It sets every key that the default recipe sets,
# because an overlay that includes it is applied on top of the default recipe.
total_steps: 4_000_000

env:
  num_envs: 512

algo:
  minibatch_size: 1024
  gamma: 0.985
  gae_lambda: 0.92
  reward_clip: 1.0
  reward_scale: 0.9
  clip: 0.25
  value_weight: 1.0
  entropy_weight: 0.008
  entropy_schedule: constant
  learning_rate: 0.0045
  schedule: cosine
  optimiser:
    beta1: 0.9
    beta2: 0.999
    max_gradient_norm: 2.0
    muon_momentum: 0.9
    muon_rate: 8.0

policy:
  scaling:
    kind: fixed
    offset: [0.45, 0.9455, 0.47, 0.5, 0, 0, 0.2, 0.5, 0.5, 0.75, 0.5]
    scale: [10, 1, 10, 6, 130, 130, 1, 1, 1, 2, 0.22]
    repeats: [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 108]
