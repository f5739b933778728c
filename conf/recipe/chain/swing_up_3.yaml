# @package _global_
total_steps: 30_000_000

env:
  num_envs: 128
  links: 3

curriculum:
  # A swing-up pays only once the policy can hold the chain. But a policy that masters the hold
  # before it can swing often never learns to, so the share starts at 0.
  upright_share: {values: [0.0, 0.4, 0.3, 0.2, 0.1, 0.0]}
  max_steps: {values: [250], eval: 500}  # so that fewer steps go into a hold that it has mastered

algo:
  horizon: 64
  minibatch_size: 512
  reward_scale: 0.1
  value_weight: 1.5
  entropy_weight: 0.015
  entropy_schedule: linear
  learning_rate: 0.005
  schedule: linear
  optimiser:
    muon_momentum: 0.7
    muon_rate: 4.0

policy:
  hidden_size: 64
  activation: tanh
  separate_critic: true
  initial_log_deviation: -1.0
  # The hold needs large gains on small angles. Every input is 0 when the chain is upright.
  scaling:
    kind: fixed
    offset: [0, 0, 0, 1, 0]
    scale: [0.5, 0.4, 4, 1, 0.4]
    repeats: [1, 1, '${env.links}', '${env.links}', '${env.links}']

eval:
  greedy: true
