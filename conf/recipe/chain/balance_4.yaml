# @package _global_
total_steps: 10_000_000

env:
  num_envs: 128
  links: 4
  swing_up: 0
  solved_at: 475.0

# Some start states need the cart's full force, and nearly every fall comes in the first second.
curriculum:
  max_steps: {values: [100], eval: 500}

algo:
  horizon: 64
  minibatch_size: 512
  gamma: 0.995
  gae_lambda: 0.97
  reward_scale: 0.05
  value_weight: 2.4
  entropy_weight: 0.005
  entropy_schedule: linear
  learning_rate: 0.005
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
    scale: [0.5, 0.4, 8, 0, 0.8]  # Near upright, the cosines carry no information.
    repeats: [1, 1, '${env.links}', '${env.links}', '${env.links}']

eval:
  greedy: true
