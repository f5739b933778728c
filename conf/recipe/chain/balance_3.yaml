# @package _global_
total_steps: 500_000

env:
  num_envs: 64
  links: 3
  swing_up: 0
  solved_at: 475.0

algo:
  gamma: 0.995
  gae_lambda: 0.975
  reward_scale: 0.05
  value_weight: 1.25
  entropy_weight: 0.007
  entropy_schedule: linear
  learning_rate: 0.014
  schedule: linear
  optimiser:
    beta1: 0.8
    muon_momentum: 0.75
    muon_rate: 5.0

policy:
  activation: tanh
  separate_critic: true
  initial_log_deviation: -1.5
  scaling:
    kind: fixed
    scale: [1, 1, 10, 0, 1]  # Near upright, the cosines carry no information.
    repeats: [1, 1, '${env.links}', '${env.links}', '${env.links}']

eval:
  greedy: true
