# @package _global_
total_steps: 12_000_000

env:
  num_envs: 256
  links: 4
  swing_up: 0
  solved_at: 475.0

algo:
  minibatch_size: 1024
  gae_lambda: 0.97
  reward_scale: 0.1
  value_weight: 2.4
  entropy_weight: 0.035
  entropy_schedule: linear
  learning_rate: 0.01
  schedule: linear
  optimiser:
    beta1: 0.8
    muon_momentum: 0.74
    muon_rate: 3.5

policy:
  activation: tanh
  separate_critic: true
  initial_log_deviation: -1.5
  scaling:
    kind: fixed
    scale: [3, 1.5, 8.3, 0, 0.85]  # Near upright, the cosines carry no information.
    repeats: [1, 1, '${env.links}', '${env.links}', '${env.links}']

eval:
  greedy: true
