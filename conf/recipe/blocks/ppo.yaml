# @package _global_
total_steps: 7_000_000

algo:
  minibatch_size: 2048
  gamma: 0.98
  gae_lambda: 0.75
  normalise_rewards: true
  entropy_weight: 0.1
  entropy_schedule: linear

policy:
  hidden_size: 64
  num_layers: 3
  separate_critic: true
  scaling:
    kind: running

eval:
  greedy: true
