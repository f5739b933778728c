# @package _global_
total_steps: 2_000_000

algo:
  horizon: 64
  minibatch_size: 1024
  gamma: 0.98
  normalise_rewards: true
  learning_rate: 0.002

policy:
  hidden_size: 64
  activation: tanh
  separate_critic: true  # With shared layers, the return falls again late in the run.
  scaling:
    kind: none

eval:
  greedy: true
