# @package _global_
total_steps: 600_000

env:
  links: 1

algo:
  gamma: 0.98
  reward_scale: 0.1
  entropy_weight: 0.003
  learning_rate: 0.006

policy:
  activation: tanh
  separate_critic: true
  scaling:
    kind: fixed
    scale: [0.5, 0.4, 1, 1, 0.5]

eval:
  greedy: true
