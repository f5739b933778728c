# @package _global_
total_steps: 6_000_000

env:
  links: 4
  swing_up: 0
  solved_at: 475.0

algo:
  minibatch_size: 1024
  gamma: 0.98
  reward_scale: 0.1
  entropy_weight: 0.0
  learning_rate: 0.0015

policy:
  activation: tanh
  separate_critic: true
  initial_log_deviation: -1.5
  scaling:
    kind: fixed
    scale: [1, 1, 10, 0, 1]  # near upright, the cosines say nothing
    repeats: [1, 1, '${env.links}', '${env.links}', '${env.links}']

eval:
  greedy: true
