# @package _global_
# These are the settings that the five MinAtar games share.
total_steps: 6_000_000

algo:
  minibatch_size: 512
  gae_lambda: 0.8
  normalise_rewards: true
  entropy_weight: 0.04
  learning_rate: 0.003
  optimiser:
    muon_rate: 3.0

policy:
  scaling:
    kind: none
