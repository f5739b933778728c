# @package _global_
total_steps: 1_000_000

algo:
  horizon: 128
  minibatch_size: 512
  epochs: 8.0
  normalise_rewards: true
  entropy_weight: 0.0
  learning_rate: 0.002
  optimiser:
    muon_rate: 3.0

policy:
  hidden_size: 64
  layer_norm: true  # With tanh in its place, HalfCheetah scores less than half as much.
  separate_critic: true
  scaling:
    kind: running

eval:
  greedy: true
  episodes: 16
