# @package _global_
total_steps: 36_000_000

env:
  num_envs: 256
  links: 3

algo:
  horizon: 64
  minibatch_size: 2048
  reward_scale: 0.1
  value_weight: 1.5
  entropy_weight: 0.02
  entropy_schedule: linear
  learning_rate: 0.008
  schedule: linear
  optimiser:
    muon_momentum: 0.7
    muon_rate: 4.0

policy:
  hidden_size: 64
  activation: tanh
  separate_critic: true
  scaling:
    kind: fixed
    scale: [0.5, 0.4, 1, 1, 0.4]
    repeats: [1, 1, '${env.links}', '${env.links}', '${env.links}']

eval:
  greedy: true
