# @package _global_
defaults:
  - /recipe/untuned/images/ppo
  - _self_

algo:
  horizon: 32
  gae_lambda: 0.9
  learning_rate: 0.001
  optimiser:
    muon_rate: 4.0

policy:
  convolutions: [[16, 8, 4], [32, 4, 2]]  # This takes a third of the default's arithmetic.
  hidden_size: 128
  layer_norm: true

eval:
  episodes: 16
