# @package _global_
total_steps: 400_000

algo:
  reward_scale: 0.05

policy:
  activation: tanh  # with relu, about one seed in six never finds the goal
  scaling:
    kind: fixed
    scale: [1, 1, 1, 1, 0.4, 0.2]

eval:
  greedy: true
