# @package _global_
total_steps: 1_500_000

env:
  links: 3
  swing_up: 0
  solved_at: 475.0

algo:
  reward_scale: 0.05
  entropy_weight: 0.0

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
